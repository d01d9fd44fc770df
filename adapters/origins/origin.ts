// Where titles come from: base URLs, S3 buckets, a folder or a function, behind the one interface in exchange.ts.
import { X509Certificate } from "node:crypto";
import { readFileSync, realpathSync, statSync } from "node:fs";
import { validateHeaderName, validateHeaderValue } from "node:http";
import { unescape as decode } from "node:querystring";
import { createSecureContext, rootCertificates, type SecureContext } from "node:tls";
import { fileURLToPath } from "node:url";
import { SlicecastError } from "../errors.ts";
import { PlaylistCookies } from "./cookies.ts";
import { nameOf, type Origin } from "./exchange.ts";
import { FolderOrigin } from "./folder.ts";
import { FunctionOrigin, type OriginFunction } from "./function.ts";
import { HttpOrigin } from "./http.ts";
import { redirectHostMatcher } from "./redirect-hosts.ts";
import { bucketAt } from "./s3.ts";
import type { Base, Sign } from "./target.ts";

export type { Origin };

export interface OriginOptions {
  /** A base URL, mirrors in order, a folder, or the host's own function. */
  origin: string | readonly string[] | OriginFunction;
  originHeaders?: Record<string, string> | undefined;
  sign?: Sign | undefined;
  /** Hosts that redirects and playlist entries may lead to. */
  redirectHosts?: readonly string[] | undefined;
  /** A private certificate authority: PEM text, or its file. */
  ca?: string | undefined;
}

/** They frame a request or choose its bytes, which is the cache's job. */
const RESERVED =
  /^(?:range|if-.*|accept-encoding|connection|keep-alive|upgrade|expect|content-length|transfer-encoding)$/;

const invalid = (detail: string) => new SlicecastError("invalid-option", detail);

export function createOrigin(
  { origin, originHeaders = {}, sign, ca, redirectHosts = [] }: OriginOptions,
  cookies = new PlaylistCookies(),
): Origin {
  const options = {
    headers: headersOf(originHeaders),
    sign,
    secureContext: ca ? trusting(ca) : undefined,
    isRedirectHost: redirectHostMatcher(redirectHosts),
  };
  if (typeof origin === "function") return new FunctionOrigin(origin, options);
  const [first = "", ...mirrors] = [origin].flat();
  if (mirrors.length === 0 && !/^(?:https?|s3):/i.test(first)) return folderAt(first);
  return new HttpOrigin([first, ...mirrors].map(baseOf), { ...options, cookies });
}

function baseOf(text: string, index: number): Base {
  const url = URL.parse(text);
  if (url?.protocol === "s3:") return bucketAt(url, process.env);
  // The text is not quoted, as it may hold a password.
  if (url?.protocol !== "http:" && url?.protocol !== "https:") {
    throw invalid(
      `origin: entry ${index + 1} is not an http://, https:// or s3:// URL. A folder must be the only origin.`,
    );
  }
  if (!url.pathname.endsWith("/")) url.pathname += "/";
  if (!url.username && !url.password) return { url };
  const authorization = `Basic ${Buffer.from(decode(`${url.username}:${url.password}`)).toString("base64")}`;
  return { url, authenticate: async (target) => ({ target, headers: { authorization } }) };
}

function folderAt(path: string): Origin {
  let cause = "not a folder";
  try {
    const root = realpathSync(path.startsWith("file:") ? fileURLToPath(path) : path);
    if (path !== "" && statSync(root).isDirectory()) return new FolderOrigin(root);
  } catch (error) {
    cause = nameOf(error);
  }
  // What was meant as a URL may hold a password or a token.
  throw invalid(
    `origin: ${/[@?]/.test(path) ? "it" : JSON.stringify(path)} is neither an http://, https:// or s3:// URL nor a folder (${cause}).`,
  );
}

function headersOf(given: Record<string, string>): Record<string, string> {
  const headers: Record<string, string> = { "user-agent": "slicecast" };
  for (const [index, [name, value]] of Object.entries(given).entries()) {
    try {
      validateHeaderName(name);
      validateHeaderValue(name, value);
    } catch {
      throw invalid(`originHeaders: entry ${index + 1} has a character that a header cannot carry.`);
    }
    if (RESERVED.test(name.toLowerCase())) throw invalid(`originHeaders: the edge sets ${name} itself.`);
    headers[name.toLowerCase()] = value;
  }
  return headers;
}

/** The public authorities stay trusted, for mirrors that use them. */
function trusting(ca: string): SecureContext {
  try {
    const pem = ca.includes("-----BEGIN") ? ca : readFileSync(ca, "utf8");
    // A secure context silently ignores what is no certificate.
    new X509Certificate(pem);
    return createSecureContext({ ca: [...rootCertificates, pem] });
  } catch (error) {
    throw invalid(`ca: is neither a PEM certificate nor a file that holds one (${nameOf(error)}).`);
  }
}
