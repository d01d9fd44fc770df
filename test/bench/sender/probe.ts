// The streams that are really received, in the QAM's namespace.
import { METERED_STREAMS, Meter } from "../../../plugin/cli/bench/meter.ts";
import { QAM } from "../../support/network.ts";

// The ports between them are for FEC.
const meter = new Meter(Array.from({ length: METERED_STREAMS }, (_, n) => ({ host: QAM.v4, port: 5000 + 6 * n })));

export const ports = () => meter.ports;
export const start = () => meter.start();
export const finish = () => meter.finish();
