// Usage: perfetto.cjs UI_FOLDER TRACE ANSWER [TRACE ANSWER]...
// Opens each trace in Perfetto's own interface, served from a folder with no network, and asks its
// trace processor whether all of it arrived. ANSWER is the `project --json` of the same run.
const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const withBrowser = require("./launch.cjs");

// Only a name: every request is answered from the folder or dropped, and none reaches a socket.
const ORIGIN = "https://perfetto.invalid";
const [folder, ...files] = process.argv.slice(2);
const read = (file) => JSON.parse(fs.readFileSync(file));

async function open(browser, trace) {
  const viewport = { width: 1500, height: 900 };
  const context = await browser.newContext({ viewport, offline: true });
  // Requests of a service worker would pass the route by.
  await context.addInitScript(() => delete Navigator.prototype.serviceWorker);
  await context.route("**", (route) => {
    const url = new URL(route.request().url());
    const file = path.join(folder, url.pathname === "/" ? "index.html" : url.pathname);
    return url.origin === ORIGIN && fs.existsSync(file) ? route.fulfill({ path: file }) : route.abort();
  });
  const page = await context.newPage();
  page.setDefaultTimeout(120_000);
  await page.goto(ORIGIN);
  await page.setInputFiles("input.trace_file", trace);
  await page.waitForFunction(() => window.app?.trace?.workspace.flatTracks.length > 1 && !app.isLoadingTrace);
  return page;
}

withBrowser(async (browser) => {
  for (let index = 0; index < files.length; index += 2) {
    const [trace, answer] = files.slice(index);
    const page = await open(browser, trace);
    const ask = (sql) =>
      page.evaluate(async (sql) => (await app.trace.engine.query(`select (${sql}) as value`)).iter({}).get("value")?.toString(), sql);

    const slices = read(trace).traceEvents.filter((event) => event.ph === "X");
    const streams = new Set(slices.map(({ pid, tid }) => `${pid} ${tid}`));
    assert.equal(await ask("select group_concat(name) from stats where value > 0 and severity != 'info'"), undefined);
    assert.equal(await ask("select count(*) from slice where dur >= 0"), `${slices.length}`);
    assert.equal(await ask("select count(distinct track_id) from slice"), `${streams.size}`);
    const lengthS = Number(await ask("select max(ts + dur) - min(ts) from slice")) / 1e9;
    assert.ok(Math.abs(lengthS / read(answer).step_time_s - 1) < 1e-3, `the trace lasts ${lengthS} s`);

    console.log(`${path.basename(trace)}: Perfetto reads ${slices.length} slices on ${streams.size} tracks`);
    if (process.env.SCREENSHOTS) {
      await page.evaluate(() => app.commands.runCommand("dev.perfetto.ExpandAllGroups"));
      await page.waitForTimeout(3000);
      await page.screenshot({ path: path.join(process.env.SCREENSHOTS, `${path.parse(trace).name}.png`) });
    }
    await page.context().close();
  }
});
