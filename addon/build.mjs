// Builds the addon into addon/build/Release/slicecast.node. With --unless-it-loads, it keeps one that works.
import { spawnSync } from "node:child_process";
import { createRequire } from "node:module";
import { availableParallelism } from "node:os";
import { fileURLToPath } from "node:url";

const at = (path) => fileURLToPath(new URL(path, import.meta.url));
const installing = process.argv.includes("--unless-it-loads");

if (process.platform !== "linux") {
  console.error(`slicecast runs on Linux only, and this is ${process.platform}.`);
  // A host that is developed elsewhere must still be able to install its dependencies.
  process.exit(installing ? 0 : 1);
}

// In a process of its own, since a binary for another machine may crash whatever loads it.
const loads = () => spawnSync(process.execPath, ["-r", at("build/Release/slicecast.node"), "-e", ""]).status === 0;
if (installing && loads()) process.exit(0);

const lacks = (tool) => spawnSync(tool, ["--version"]).error !== undefined;
const missing = [process.env.CXX ?? "c++", "cmake", ...(lacks("ninja") ? ["make"] : [])].filter(lacks);
if (missing.length > 0) {
  console.error(
    `slicecast needs a C++20 compiler, CMake and make to build its addon, and cannot find: ${missing.join(", ")}.\n` +
      "Debian, Ubuntu: apt-get install g++ cmake make\nFedora, RHEL:   dnf install gcc-c++ cmake make",
  );
  process.exit(1);
}

let cmakeJs;
try {
  cmakeJs = createRequire(import.meta.url).resolve("cmake-js/bin/cmake-js");
} catch {
  console.error("The dependencies are not installed yet. Run: npm run setup");
  process.exit(1);
}
const options = ["--directory", at("."), "--out", at("build"), "--parallel", String(availableParallelism())];
const build = spawnSync(process.execPath, [cmakeJs, "build", ...options], { cwd: at(".."), encoding: "utf8" });
if (build.status !== 0) {
  console.error(build.stdout, build.stderr);
  process.exit(1);
}
