// The far end as a child process, so that its CPU time is not charged to the edge.
import { listenAsFarEnd } from "./far-end.ts";

process.on("disconnect", () => process.exit());
process.send?.((await listenAsFarEnd({ host: "127.0.0.1", port: 0 })).url);
