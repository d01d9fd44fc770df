// What a caller says of a list, what it is told of one, and what is saved of one.
import { z } from "zod";

export const MOST_ITEMS = 1000;

export const titleSchema = z.string().min(1).max(2048);
export const positionSchema = z.number().min(0);
export const timeSchema = z.iso.datetime({
  offset: true,
  error: 'must be an ISO 8601 time with its zone, such as "2030-01-01T18:00:00Z"',
});

const itemSchema = z
  .strictObject({
    title: titleSchema,
    from: positionSchema.optional(),
    to: positionSchema.optional(),
    at: timeSchema.optional().describe("The time at which it cuts in"),
  })
  .refine(({ from = 0, to }) => to === undefined || to > from, '"to" must be after "from"');
export type ItemRequest = z.output<typeof itemSchema>;

const timesRise = (items: readonly ItemRequest[]): boolean =>
  items.flatMap(({ at }) => (at ? Date.parse(at) : [])).every((time, n, all) => !(time <= (all[n - 1] as number)));

export const itemsSchema = z
  .array(itemSchema)
  .max(MOST_ITEMS)
  .refine(timesRise, 'Each "at" must be later than the one before it');

export const listChangeSchema = z.strictObject({
  items: itemsSchema.optional().describe("All that follow the current item"),
  loop: z.boolean().optional(),
});
export type ListChange = z.input<typeof listChangeSchema>;

export const skippedItemSchema = z.object({
  item: z.int().optional().describe("Absent for the fallback"),
  title: z.string(),
  at: z.iso.datetime(),
  error: z.object({ code: z.string(), detail: z.string() }),
});
export type SkippedItem = z.output<typeof skippedItemSchema>;

/** A list that is no longer what its request says. */
export const listStateSchema = z.object({
  /** An item that has cut in has lost its `at`. */
  items: z.array(itemSchema),
  /** The number of the first of them. */
  first: z.int(),
  /** The number of the item that a loop goes back to. */
  loopFrom: z.int(),
  loop: z.boolean(),
  isTimed: z.boolean(),
});
export type ListState = z.output<typeof listStateSchema>;
