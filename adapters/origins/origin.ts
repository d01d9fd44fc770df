import { X509Certificate } from "node:crypto";
import { readFileSync, realpathSync, statSync } from "node:fs";
import { validateHeaderName, validateHeaderValue } from "node:http";
import { createSecureContext, rootCertificates, type SecureContext } from "node:tls";
import { fileURLToPath } from "node:url";
import { SlicecastError } from "../errors.ts";
import { nameOf, type Origin } from "./exchange.ts";
import { FolderOrigin } from "./folder.ts";
import { FunctionOrigin, type OriginFunction } from "./function.ts";
import { HttpOrigin, type Sign } from "./http.ts";

export type { Origin };

export interface OriginOptions {
  /** A base URL, mirrors in order, a folder, or the host's own function. */
  origin: string | readonly string[] | OriginFunction;
  originHeaders?: Record<string, string> | undefined;
  sign?: Sign | undefined;
  /** A private certificate authority: PEM text, or its file. */
  ca?: string | undefined;
}

/** They frame a request or choose its bytes, which is the cache's job. */
const RESERVED =
  /^(?:range|if-.*|accept-encoding|connection|keep-alive|upgrade|expect|content-length|transfer-encoding)$/;

const invalid = (detail: string) => new SlicecastError("invalid-option", detail);

export function createOrigin({ origin, originHeaders = {}, sign, ca }: OriginOptions): Origin {
  const options = { headers: headersOf(originHeaders), sign, secureContext: ca ? trusting(ca) : undefined };
  if (typeof origin === "function") return new FunctionOrigin(origin, options);
  const [first = "", ...mirrors] = [origin].flat();
  if (mirrors.length === 0 && !/^https?:/i.test(first)) return folderAt(first);
  return new HttpOrigin([first, ...mirrors].map(baseOf), options);
}

function baseOf(text: string, index: number): URL {
  const url = URL.parse(text);
  // The text is not quoted, as it may hold a password.
  if (url?.protocol !== "http:" && url?.protocol !== "https:") {
    throw invalid(`origin: entry ${index + 1} is not an http:// or https:// URL. A folder must be the only origin.`);
  }
  if (!url.pathname.endsWith("/")) url.pathname += "/";
  return url;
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
    `origin: ${/[@?]/.test(path) ? "it" : JSON.stringify(path)} is neither an http:// or https:// URL nor a folder (${cause}).`,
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
