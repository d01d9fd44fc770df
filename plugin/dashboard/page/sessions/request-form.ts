// Turns the form into a session's request. A field's name is its path in the request, and `data-as` says how to read it.

const wordsIn = (text: string): string[] => text.match(/[^\s,]+/g) ?? [];

/** What cannot be read here goes as it is, and the edge says what is wrong with it. */
const READERS: Record<string, (text: string) => unknown> = {
  text: (text) => text.trim(),
  title: (text) => text,
  number: Number,
  flag: () => true,
  list: (text) => (/^\s*none\s*$/i.test(text) ? [] : wordsIn(text)),
  time: (text) => new Date(text).toISOString(),
  position(text) {
    const [, minus, timecode] = /^\s*([-−]?)((?:\d+:){0,2}\d+(?:\.\d*)?)\s*$/.exec(text) ?? [];
    const seconds = timecode?.split(":").reduce((sum, part) => sum * 60 + Number(part), 0);
    return seconds === undefined ? text.trim() : seconds * (minus ? -1 : 1);
  },
};

type Fields = Record<string, unknown>;

function fieldsIn(inputs: Iterable<HTMLInputElement>): Fields {
  const fields: Fields = {};
  for (const { name, value, type, checked, disabled, dataset } of inputs) {
    if (disabled || !value.trim() || (type === "checkbox" && !checked)) continue;
    const [first = "", second] = name.split(".");
    const read = READERS[dataset.as ?? "text"]?.(value);
    fields[first] = second ? { ...(fields[first] as Fields), [second]: read } : read;
  }
  return fields;
}

export function requestOf(form: HTMLFormElement): Fields {
  const { title, ...rest } = fieldsIn(form.querySelectorAll("[name]:not(.item *)"));
  const later = [...form.querySelectorAll(".item")]
    .map((item) => fieldsIn(item.querySelectorAll("input")))
    .filter((item) => Object.keys(item).length > 0);
  return later.length > 0 ? { items: [{ title }, ...later], ...rest } : { title, ...rest };
}
