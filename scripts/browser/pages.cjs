// Opens each HTML file named on the command line as its reader would: on a desktop in the light,
// and on a phone in the dark. With SCREENSHOTS set to a folder, saves what it saw.
const fs = require("node:fs");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const withBrowser = require("./launch.cjs");

const LARGEST_PAGE_BYTES = 1e6;
const SCREENS = [
  { viewport: { width: 1100, height: 800 }, colorScheme: "light" },
  { viewport: { width: 375, height: 700 }, colorScheme: "dark", hasTouch: true },
];

/** Runs in the page, and lists what is wrong with its looks. */
function inspect(colorScheme) {
  const faults = [];
  const { scrollWidth, clientWidth } = document.documentElement;
  if (scrollWidth > clientWidth) faults.push(`scrolls sideways by ${scrollWidth - clientWidth} px`);

  const brightness = (colour) => colour.match(/\d+/g).slice(0, 3).reduce((sum, part) => sum + part / 765, 0);
  const { color, backgroundColor } = getComputedStyle(document.body);
  const contrast = brightness(backgroundColor) - brightness(color);
  if ((colorScheme === "light" ? contrast : -contrast) < 0.6) faults.push(`is not ${colorScheme}`);

  if (!document.querySelector(".verdict")) faults.push("has no verdict");
  if (!document.querySelector(".chart")) faults.push("has no chart");
  if (/\b(NaN|inf)\b/.test(document.body.textContent)) faults.push("shows NaN or inf");
  for (const label of document.querySelectorAll(".chart text")) {
    const [box, frame] = [label, label.closest("figure")].map((element) => element.getBoundingClientRect());
    if (box.width > 0 && (box.left < frame.left - 1 || box.right > frame.right + 1)) {
      faults.push(`cuts off the label "${label.textContent}"`);
    }
  }
  return faults;
}

/** Points at the widest mark of each chart, and expects its values to show within the screen. */
async function hoverFaults(page, screen) {
  const faults = [];
  for (const chart of await page.locator(".chart").all()) {
    const spot = await chart.evaluate((svg) => {
      const width = (mark) => mark.getBoundingClientRect().width;
      const mark = [...svg.querySelectorAll("[data-tip]")].reduce((a, b) => (width(b) > width(a) ? b : a));
      mark.scrollIntoView({ block: "center" });
      const box = mark.getBoundingClientRect();
      const centre = [box.x + box.width / 2, box.y + box.height / 2];
      // Scrolling hides the tip, so let that happen first.
      return new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => done(centre))));
    });
    await (screen.hasTouch ? page.touchscreen.tap(...spot) : page.mouse.move(...spot));
    const box = await page.locator("#tip").boundingBox();
    const onScreen = box && box.x >= 0 && box.y >= 0 && box.x + box.width <= screen.viewport.width;
    if (!onScreen || !/\d/.test(await page.textContent("#tip"))) {
      faults.push(`shows no values on "${await chart.getAttribute("aria-label")}"`);
    }
  }
  return faults;
}

async function faultsOf(context, file, screen) {
  const faults = fs.statSync(file).size > LARGEST_PAGE_BYTES ? ["is too large"] : [];
  const url = pathToFileURL(file).href;
  const page = await context.newPage();
  page.on("console", (message) => faults.push(`logs "${message.text()}"`));
  page.on("pageerror", (error) => faults.push(`throws "${error.message}"`));
  page.on("request", (request) => request.url() === url || faults.push(`asks for ${request.url()}`));
  await page.goto(url);
  if (process.env.SCREENSHOTS) {
    const name = `${path.parse(file).name}-${screen.colorScheme}.png`;
    await page.screenshot({ path: path.join(process.env.SCREENSHOTS, name), fullPage: true });
  }
  await page.evaluate(() => document.querySelectorAll("details").forEach((section) => (section.open = true)));
  faults.push(...(await page.evaluate(inspect, screen.colorScheme)), ...(await hoverFaults(page, screen)));
  await page.close();
  return faults;
}

async function checkOn(browser, screen) {
  const context = await browser.newContext({ ...screen, offline: true });
  for (const file of process.argv.slice(2)) {
    const faults = await faultsOf(context, file, screen);
    console.log(`${path.basename(file)}, ${screen.viewport.width} px: ${faults.join("; ") || "ok"}`);
    if (faults.length > 0) process.exitCode = 1;
  }
}

withBrowser((browser) => Promise.all(SCREENS.map((screen) => checkOn(browser, screen))));
