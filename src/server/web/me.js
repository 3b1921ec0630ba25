// Who is using the console.

import { get } from "./api.js";
import { setClock } from "./clock.js";
import { noteSignedIn } from "./token.js";

/** It is filled in before any page is shown. */
export const me = /** @type {Me} */ ({});

export async function identify() {
  Object.assign(me, await get("api/me"));
  setClock(me.now);
  noteSignedIn();
}

/** Whether they may open a session of this user. @param {string | null} owner */
export const mayRead = (owner) => me.has_tenant || owner === me.user;
