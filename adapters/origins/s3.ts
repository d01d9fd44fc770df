import { unescape as decode } from "node:querystring";
import { AwsV4Signer } from "aws4fetch";
import { SlicecastError } from "../errors.ts";
import { escapeHighBytes } from "./keys.ts";
import type { Base } from "./target.ts";

const invalid = (detail: string) => new SlicecastError("invalid-option", `origin: ${detail}`);

/** The one spelling that S3 signs. It would read a bare plus sign as a space. */
const canonical = (path: string): string =>
  encodeURIComponent(decode(escapeHighBytes(path)))
    .replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`)
    .replaceAll("%2F", "/");

function addressOf({ hostname: bucket, pathname }: URL, endpoint: string | undefined, region: string): URL {
  const prefix = `${pathname.replace(/\/+$/, "")}/`;
  if (!endpoint) {
    const host = `s3.${region}.amazonaws.com${region.startsWith("cn-") ? ".cn" : ""}`;
    // Amazon's certificate covers one label, so a bucket with a dot is named in the path.
    return new URL(bucket.includes(".") ? `https://${host}/${bucket}${prefix}` : `https://${bucket}.${host}${prefix}`);
  }
  const url = URL.parse(endpoint);
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search) {
    throw invalid("the S3 endpoint must be an http:// or https:// URL with no password, such as http://10.0.0.5:9000.");
  }
  return new URL(`${url.origin}${url.pathname.replace(/\/+$/, "")}/${bucket}${prefix}`);
}

/**
 * The mirror at `s3://bucket/prefix?endpoint=&region=`. Credentials come from the environment alone: no file is read,
 * and no metadata service is asked. Without any, requests are anonymous.
 */
export function bucketAt(address: URL, env: NodeJS.ProcessEnv): Base {
  const { searchParams } = address;
  if (address.username || address.password) {
    throw invalid("an s3:// URL takes no credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.");
  }
  if (!/^[\w.-]+$/.test(address.host)) {
    throw invalid("an s3:// URL starts with the bucket, as in s3://bucket/prefix?endpoint=http://10.0.0.5:9000.");
  }
  if ([...searchParams.keys()].some((name) => name !== "endpoint" && name !== "region")) {
    throw invalid('an s3:// URL takes only the parameters "endpoint" and "region".');
  }
  const region = searchParams.get("region") || env.AWS_REGION || env.AWS_DEFAULT_REGION || "us-east-1";
  if (!/^[\w-]+$/.test(region)) throw invalid("the S3 region must be a name such as eu-west-1.");
  const url = addressOf(
    address,
    searchParams.get("endpoint") || env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL,
    region,
  );
  const [accessKeyId, secretAccessKey, sessionToken] = ["ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN"].map(
    (name) => env[`AWS_${name}`]?.trim() || undefined,
  );
  if (!accessKeyId !== !secretAccessKey)
    throw invalid("set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither.");
  if (/[^\x21-\x7e]/.test(`${accessKeyId}${sessionToken}`)) {
    throw invalid("AWS_ACCESS_KEY_ID or AWS_SESSION_TOKEN has a character that a header cannot carry.");
  }
  const signing = { service: "s3", region, sessionToken, cache: new Map<string, ArrayBuffer>() };

  return {
    url,
    advice:
      "S3 says so for a missing object too. Check the name, the region, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and this machine's clock",
    async authenticate(wanted) {
      // A playlist may name another bucket on the same endpoint, and the credentials are not for that.
      if (!wanted.path.startsWith(url.pathname)) return { target: wanted, headers: {} };
      // A query would choose another operation, such as ?acl or ?versionId=, and it may be a viewer's.
      const target = { origin: wanted.origin, path: canonical(wanted.path.split("?", 1)[0] as string) };
      if (!accessKeyId || !secretAccessKey) return { target, headers: {} };
      const signer = new AwsV4Signer({ ...signing, accessKeyId, secretAccessKey, url: target.origin + target.path });
      return { target, headers: Object.fromEntries((await signer.sign()).headers) };
    },
  };
}
