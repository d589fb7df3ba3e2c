// Usage: screenshot.cjs PAGE PNG
// Sets the page's four main pictures side by side, so that they fit on a README's first screen.
const { pathToFileURL } = require("node:url");
const withBrowser = require("./launch.cjs");

const [html, png] = process.argv.slice(2);
const TWO_COLUMNS = `
  body { max-width: none; padding: 22px; }
  main { display: grid; grid-template-columns: 1fr 1fr; column-gap: 12px; }
  header { grid-column: span 2; }
  section:nth-of-type(2), section:nth-of-type(3) { order: 1; }
  section:nth-of-type(n + 5), details, footer, section > p, .scroll, figure ~ figure { display: none; }`;

withBrowser(async (browser) => {
  const page = await browser.newPage({ viewport: { width: 1280, height: 600 }, colorScheme: "light" });
  await page.goto(pathToFileURL(html).href);
  await page.addStyleTag({ content: TWO_COLUMNS });
  await page.screenshot({ path: png, fullPage: true });
});
