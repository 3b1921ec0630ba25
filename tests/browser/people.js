// People who sign in.

import { createHmac } from "node:crypto";

export const SECRET = "a-secret-that-signs-the-tests-tokens";
export const AUTH = 'auth = { issuer = "tests", audience = "greenroom", secret_env = "JWT_SECRET" }';

export function jwt(claims) {
  const parts = [
    { alg: "HS256" },
    { iss: "tests", aud: "greenroom", exp: Math.floor(Date.now() / 1000) + 3600, ...claims },
  ];
  const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  return `${signed}.${createHmac("sha256", SECRET).update(signed).digest("base64url")}`;
}

export async function signIn(page, token) {
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
  return page;
}
