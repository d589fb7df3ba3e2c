const { chromium } = require("playwright-core");

/** Runs `work` with a headless browser, and fails the process if it throws. */
module.exports = async function withBrowser(work) {
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: ["--disable-gpu", "--disable-quic"],
  });
  try {
    await work(browser);
  } catch (error) {
    console.error(error);
    process.exitCode = 1;
  } finally {
    await browser.close();
  }
};
