import fc from "fast-check";
import { expect, test } from "vitest";
import { Audience, MAX_IDLE_TITLES, MAX_READERS } from "../../../../plugin/cache/heat/viewers.ts";

function watched(position) {
  const audience = new Audience();
  return { viewer: audience.join("a", position, 0), title: audience.hold("a") };
}

test("a playing viewer draws nearer without being moved, and then passes", () => {
  const { title } = watched(100);
  expect([0, 150, 210, 220].map((now) => title.distance(300, 320, now))).toEqual([200, 50, 0, Infinity]);
});

test("a paused viewer counts for less the longer the pause lasts, and fully on resuming", () => {
  const { viewer, title } = watched(100);
  viewer.move(100, 0, 0);
  expect(title.distance(120, 140, 0)).toBe(80);
  viewer.move(100, 0, 600);
  expect(title.distance(120, 140, 600)).toBe(680);
  viewer.move(100, 1, 600);
  expect(title.distance(120, 140, 600)).toBe(20);
});

test("a winding viewer wants what lies in its direction, and no more keenly than one who plays", () => {
  const { viewer, title } = watched(500);
  const behindAndAhead = (now) => [title.distance(280, 300, now), title.distance(700, 720, now)];
  viewer.move(500, 8, 0);
  expect(behindAndAhead(10)).toEqual([Infinity, 120]);
  viewer.move(500, -8, 0);
  expect(title.playheads(10)).toEqual([420]);
  expect(behindAndAhead(10)).toEqual([120, Infinity]);
});

test("after any joins, seeks and departures, the distance is that of the nearest viewer behind", () => {
  const step = fc.tuple(fc.nat(9), fc.option(fc.nat(1000), { freq: 3 }));
  fc.assert(
    fc.property(fc.array(step, { maxLength: 80, size: "max" }), fc.nat(1000), (steps, start) => {
      const audience = new Audience();
      const title = audience.hold("a");
      const present = new Map();
      for (const [who, position] of steps) {
        const viewer = present.get(who)?.viewer ?? audience.join("a", 0, 0);
        if (position === null) {
          viewer.leave();
          viewer.leave();
          present.delete(who);
        } else {
          viewer.move(position, 1, 0);
          present.set(who, { viewer, position });
        }
      }
      expect(title.viewers).toBe(present.size);
      const behind = [...present.values()].filter(({ position }) => position < start + 20);
      const nearest = Math.min(...behind.map(({ position }) => Math.max(0, start - position)));
      expect(title.distance(start, start + 20, 0)).toBe(nearest);
    }),
  );
});

test("a title's starts halve every hour and outlive its viewers; picking up in the middle is no start", () => {
  const audience = new Audience();
  for (const position of [0, 0, 3, 3, 900]) audience.join("a", position, 0).leave();
  expect(audience.hold("a").startRate(3600) / (Math.LN2 / 3600)).toBeCloseTo(2);
});

test("an HTTP reader is one viewer across its requests, until it falls silent", () => {
  const audience = new Audience();
  const title = audience.hold("a");
  expect([0, 6, 12, 4].map((position) => audience.follow("10.0.0.1", "a", position, 0))).toEqual([0, 6, 6, 0]);
  expect(title.startRate(0)).toBeCloseTo(Math.LN2 / 3600, 8);
  audience.expire(29);
  expect(title.distance(100, 120, 29)).toBe(67);
  audience.expire(31);
  expect(title.distance(100, 120, 31)).toBe(Infinity);
});

test("titles with no viewer and no slice are forgotten past a bound, the longest idle first", () => {
  const audience = new Audience();
  audience.join("watched", 0, 0);
  for (let index = 0; index < 3 * MAX_IDLE_TITLES; index++) audience.join(`t${index}`, 0, 0).leave();
  expect(audience.titles).toBeLessThanOrEqual(MAX_IDLE_TITLES + 1);
  const remembered = (name) => audience.hold(name).startRate(0) > 0;
  expect(["watched", "t0", `t${3 * MAX_IDLE_TITLES - 1}`].map(remembered)).toEqual([true, false, true]);
});

test("HTTP readers past a bound are not followed", () => {
  const audience = new Audience();
  for (let index = 0; index < 2 * MAX_READERS; index++) audience.follow("10.0.0.1", `t${index}`, 0, 0);
  expect(audience.titles).toBe(MAX_READERS);
});
