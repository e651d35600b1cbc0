// The first step of the action.yml at the top. It is JavaScript only because nothing else can have
// a post step; maximize.sh does the work.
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

require("./step.js").runScript(path.join(__dirname, "maximize.sh"), () => {
  const { GITHUB_OUTPUT, GITHUB_STATE } = process.env;
  const lines = fs.existsSync(GITHUB_OUTPUT) ? fs.readFileSync(GITHUB_OUTPUT, "utf8").split(/\r?\n/) : [];
  for (const [, name, value] of lines.map((line) => /^(\w+)=(.*)/.exec(line) ?? [])) {
    if (Object.hasOwn(OUTPUTS, name)) fs.appendFileSync(GITHUB_OUTPUT, `${OUTPUTS[name]}=${value}\n`);
    if (name === "governor_started") fs.appendFileSync(GITHUB_STATE, `${name}=${value}\n`);
  }
});
