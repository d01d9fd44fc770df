import { execFileSync } from "node:child_process";
import { join } from "node:path";

/** Has openssl write a private authority, and a certificate that it signs for 127.0.0.1, into a folder. */
export function makeCertificates(folder: string) {
  const make = (name: string, options: string) => {
    const common = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2";
    const args = `${common} -subj /CN=${name} -keyout ${name}.key -out ${name}.pem ${options}`.trim().split(" ");
    execFileSync("openssl", args, { cwd: folder, stdio: "pipe" });
    return join(folder, `${name}.pem`);
  };
  const ca = make("authority", "");
  const cert = make("origin", "-CA authority.pem -CAkey authority.key -addext subjectAltName=IP:127.0.0.1");
  const server = `ssl_certificate ${cert}; ssl_certificate_key ${join(folder, "origin.key")}; ssl_protocols TLSv1.2 TLSv1.3;`;
  return { ca, nginx: { listen: "ssl", server } };
}
