// The step behind action.yml. It is JavaScript only because nothing else gets the token for GitHub's cache.
const path = require("node:path");

require("../step.js").runScript(path.join(__dirname, "run.sh"));
