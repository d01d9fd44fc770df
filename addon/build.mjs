// Builds the addon into addon/build/Release/slicecast.node.
import { spawnSync } from "node:child_process";
import { createRequire } from "node:module";
import { availableParallelism } from "node:os";
import { fileURLToPath } from "node:url";

const missing = [process.env.CXX ?? "c++", "cmake", "make"].filter((tool) => spawnSync(tool, ["--version"]).error);
if (missing.length > 0) {
  console.error(
    `slicecast needs a C++20 compiler, CMake and make to build its addon, and cannot find: ${missing.join(", ")}.\n` +
      "Debian, Ubuntu: apt-get install g++ cmake make\nFedora, RHEL:   dnf install gcc-c++ cmake make",
  );
  process.exit(1);
}

const at = (path) => fileURLToPath(new URL(path, import.meta.url));
const cmakeJs = createRequire(import.meta.url).resolve("cmake-js/bin/cmake-js");
const options = ["--directory", at("."), "--out", at("build"), "--parallel", String(availableParallelism())];
const build = spawnSync(process.execPath, [cmakeJs, "build", ...options], { cwd: at(".."), encoding: "utf8" });
if (build.status !== 0) {
  console.error(build.stdout, build.stderr);
  process.exit(1);
}
