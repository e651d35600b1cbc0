// The post step of the action.yml at the top. A governor that was up before this job stays up.
const { spawnSync } = require("node:child_process");
const path = require("node:path");

if (process.env.STATE_governor_started === "true") {
  const folder = path.join(process.env.RUNNER_TEMP, "buildprep");
  const named = (process.env["INPUT_GOVERN-REPORT"] ?? "").split("\n").map((line) => line.trim()).filter(Boolean);
  const reports = named.length ? named : ["report.json", "report.html"].map((name) => path.join(folder, name));
  const words = ["govern", "stop", ...reports.map((file) => `--report=${file}`)];
  const { status } = spawnSync(path.join(folder, "bin", "buildprep"), words, { stdio: "inherit" });
  // The build's own result is what counts.
  if (status !== 0) console.log("::warning::buildprep could not stop the node's governor, or write its report");
}
