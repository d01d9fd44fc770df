import { expect, test } from "vitest";
import { bucketAt } from "../../../adapters/origins/s3.ts";

const KEYS = { AWS_ACCESS_KEY_ID: "id", AWS_SECRET_ACCESS_KEY: "hunter2" };
const at = (address, env = {}) => bucketAt(new URL(address), env);

test.for([
  ["s3://b", {}, "https://b.s3.us-east-1.amazonaws.com/"],
  ["s3://b/p/?region=eu-west-1", { AWS_REGION: "x" }, "https://b.s3.eu-west-1.amazonaws.com/p/"],
  ["s3://a.b/p", { AWS_DEFAULT_REGION: "cn-north-1" }, "https://s3.cn-north-1.amazonaws.com.cn/a.b/p/"],
  ["s3://b/p?endpoint=&region=", { AWS_ENDPOINT_URL: "http://store:9000/" }, "http://store:9000/b/p/"],
  ["s3://b/p?endpoint=https://store/s3", { AWS_ENDPOINT_URL_S3: "http://other" }, "https://store/s3/b/p/"],
])("%s with %j is at %s", ([address, env, url]) => expect(at(address, env).url.href).toBe(url));

test.for([
  ["s3://id:hunter2@b", {}, /takes no credentials/],
  ["s3:///p", {}, /starts with the bucket/],
  ["s3://store:9000/b", {}, /starts with the bucket/],
  ["s3://b?secret=hunter2", {}, /only the parameters/],
  ["s3://b?region=a.example/", {}, /region must be/],
  ["s3://b?endpoint=store:9000", {}, /endpoint must be/],
  ["s3://b", { AWS_SECRET_ACCESS_KEY: "hunter2" }, /set both/],
  ["s3://b", { ...KEYS, AWS_SESSION_TOKEN: "hunter2\nx" }, /cannot carry/],
])("%s with %j is refused, and no secret is quoted", ([address, env, message]) => {
  expect(() => at(address, env)).toThrow(message);
  expect(() => at(address, env)).not.toThrow(/hunter2/);
});

test("only objects under the prefix are signed for, and never with a query", async () => {
  const bucket = at("s3://b/p?endpoint=http://store", { ...KEYS, AWS_SESSION_TOKEN: "session" });
  const ask = (path) => bucket.authenticate({ origin: "http://store", path });
  expect(await ask("/b/p/a+(1).ts?acl")).toMatchObject({
    target: { path: "/b/p/a%2B%281%29.ts" },
    headers: { authorization: expect.stringContaining("Credential=id/"), "x-amz-security-token": "session" },
  });
  for (const path of ["/b/private/a.ts", "/other/p/a.ts"]) expect((await ask(path)).headers).toEqual({});
});
