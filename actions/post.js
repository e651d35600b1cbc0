// The post step of the action.yml at the top. A governor that was up before this job stays up, and one that
// this job started goes on for as long as another job relies on it.
const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");

const folder = path.join(process.env.RUNNER_TEMP, "buildprep");
const program = path.join(folder, "bin", "buildprep");
const named = (process.env["INPUT_GOVERN-REPORT"] ?? "").split("\n").map((line) => line.trim()).filter(Boolean);

// The build's own result is what counts, so a failure here is only a warning.
function govern(words, action) {
  const { status } = spawnSync(program, ["govern", ...words], { stdio: "inherit" });
  if (status !== 0) console.log(`::warning::buildprep could not ${action}`);
}

// The last uploads end here. The governor waits for the run behind this, so it comes first.
if (fs.existsSync(path.join(process.env.RUNNER_TEMP, `buildprep-job-${process.getuid?.()}`))) {
  const { status } = spawnSync(program, ["docker", "release"], { stdio: "inherit" });
  if (status !== 0) console.log("::warning::buildprep could not finish with this job's containers");
}

if (process.env.STATE_governor_started === "true") {
  const reports = named.length ? named : ["report.json", "report.html"].map((name) => path.join(folder, name));
  govern(["stop", ...reports.map((file) => `--report=${file}`)], "stop the node's governor, or write its report");
} else if (named.length && fs.existsSync(program)) {
  govern(["report", "--", ...named], "write the report of the node's governor");
}
