// The first step of the action.yml at the top. It is JavaScript only because nothing else can have
// a post step; maximize.sh does the work.
const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");

const OUTPUTS = {
  freed_bytes: "freed-bytes",
  free_bytes: "free-bytes",
  swap_bytes: "swap-bytes",
  MAX_JOBS: "max-jobs",
  NVCC_THREADS: "nvcc-threads",
  TORCH_CUDA_ARCH_LIST: "torch-cuda-arch-list",
};

// A shell cannot read a variable with a dash in its name.
const env = { ...process.env, ACTION_REPOSITORY: process.env.GITHUB_ACTION_REPOSITORY ?? "" };
for (const [name, value] of Object.entries(process.env)) {
  if (name.startsWith("INPUT_")) env[name.replaceAll("-", "_")] = value;
}
const script = path.join(__dirname, "maximize.sh").replaceAll("\\", "/");
const { status, error } = spawnSync("bash", [script], { env, stdio: "inherit" });
if (error) console.log(`::error::cannot run bash (${error.code}); install it in this job's image`);
process.exitCode = status ?? 1;

const { GITHUB_OUTPUT, GITHUB_STATE } = process.env;
const lines = fs.existsSync(GITHUB_OUTPUT) ? fs.readFileSync(GITHUB_OUTPUT, "utf8").split(/\r?\n/) : [];
for (const [, name, value] of lines.map((line) => /^(\w+)=(.*)/.exec(line) ?? [])) {
  if (Object.hasOwn(OUTPUTS, name)) fs.appendFileSync(GITHUB_OUTPUT, `${OUTPUTS[name]}=${value}\n`);
  if (name === "governor_started") fs.appendFileSync(GITHUB_STATE, `${name}=${value}\n`);
}
