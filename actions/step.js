// What the JavaScript actions have in common. A bash script does each one's work.
const { spawn } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");

const CACHE_ACCESS = ["ACTIONS_RUNTIME_TOKEN", "ACTIONS_RESULTS_URL", "ACTIONS_CACHE_URL", "ACTIONS_CACHE_SERVICE_V2"];

// The runner gives the token for its cache only to actions, so it is left in a file where `buildprep run` finds it.
function leaveCacheAccess() {
  const folder = path.join(process.env.RUNNER_TEMP, "buildprep");
  const given = CACHE_ACCESS.filter((name) => process.env[name]).map((name) => [name, process.env[name]]);
  fs.mkdirSync(folder, { recursive: true });
  fs.writeFileSync(path.join(folder, "github-cache.json"), JSON.stringify(Object.fromEntries(given)), { mode: 0o600 });
}

// Calls `then` with the script's status.
function runScript(script, then) {
  if (/^\s*(true\s*$|gha:)/im.test(process.env.INPUT_CACHE ?? "")) leaveCacheAccess();
  const env = { ...process.env, ACTION_REPOSITORY: process.env.GITHUB_ACTION_REPOSITORY ?? "" };
  for (const name of CACHE_ACCESS) delete env[name];
  // A shell cannot read a variable with a dash in its name.
  for (const [name, value] of Object.entries(process.env)) {
    if (name.startsWith("INPUT_")) env[name.replaceAll("-", "_")] = value;
  }
  const child = spawn("bash", [script.replaceAll("\\", "/")], { env, stdio: "inherit" });
  // A cancelled job signals only this process.
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => child.kill(signal));
  child.on("error", (error) => console.log(`::error::cannot run bash (${error.code}); install it in this job's image`));
  child.on("close", (status) => {
    process.exitCode = status >= 0 && status !== null ? status : 1;
    then?.();
  });
}

module.exports = { runScript };
