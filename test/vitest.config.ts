import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const root = fileURLToPath(new URL("..", import.meta.url));
const shared = { root, testTimeout: 60_000, hookTimeout: 60_000, setupFiles: ["test/support/setup.ts"] };
/** These wait for encoders, browsers and analysers, which take several times as long on a busy machine. */
const interop = { ...shared, testTimeout: 180_000, hookTimeout: 180_000 };

/** The kernel plays a switch in these, and a busy machine would make its port slower than it is meant to be. */
const ALONE = ["test/interop/**/switch-port.test.ts"];

export default defineConfig({
  test: {
    root,
    // Most tests wait on a paced stream, so more of them fit than there are cores.
    maxWorkers: 3,
    projects: [
      { test: { ...shared, name: "unit", include: ["test/**/*.test.ts"], exclude: ["test/interop/**"] } },
      { test: { ...interop, name: "interop", include: ["test/interop/**/*.test.ts"], exclude: ALONE } },
      { test: { ...interop, name: "interop-alone", include: ALONE, maxWorkers: 1, sequence: { groupOrder: 1 } } },
    ],
  },
});
