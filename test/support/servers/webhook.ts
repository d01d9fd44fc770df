import { text } from "node:stream/consumers";
import { listen } from "../../../plugin/http/listen.ts";

/** A billing system. `answer` gives each event's status, and `events` has those that it took. */
export async function startWebhook() {
  const hook = {
    events: [] as { id: string; type: string; edge: string; session: Record<string, unknown> }[],
    attempts: [] as { id: string; headers: Record<string, unknown> }[],
    answer: (_event: { id: string }): number | "reset" => 204,
  };
  const { url, close } = await listen({ host: "127.0.0.1", port: 0 }, "listen", async (request, response) => {
    const event = JSON.parse(await text(request).catch(() => "null"));
    if (!event) return;
    hook.attempts.push({ id: event.id, headers: request.headers });
    const status = hook.answer(event);
    if (status === "reset") return request.socket.destroy();
    if (status < 300) hook.events.push(event);
    response.writeHead(status).end();
  });
  return Object.assign(hook, { url, close });
}
