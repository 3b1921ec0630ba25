// A message that is being written, and how it is sent exactly once.

import { ApiError, post, randomId, sessionPath } from "../api.js";
import { redraw } from "../dom.js";
import { me } from "../me.js";
import { recall, recallFiles, remember, rememberFiles } from "../storage.js";

/** @typedef {{ key: string, what: string, steers: string | null, agent: string }} Attempt */

export class Draft {
  text = "";
  /** @type {File[]} */
  files = [];
  /**
   * How a message was last tried. It may have arrived although no answer did, so the same one is sent the same way again,
   * whatever the session is doing by then, and the server drops a repeat.
   * @type {Attempt | null}
   */
  #attempt = null;

  /** @param {string} session */
  constructor(session) {
    this.session = session;
    this.name = `draft ${JSON.stringify([location.pathname, me.tenant, me.user, session])}`;
    ({ text: this.text, attempt: this.#attempt } = recall(this.name) ?? { text: "", attempt: null });
    this.loaded = recallFiles(this.name).then((files) => {
      this.files = [...files, ...this.files];
      redraw();
    });
  }

  /** @param {{ text?: string, files?: File[] }} change */
  edit(change) {
    Object.assign(this, change);
    if (!this.text && this.files.length === 0) this.#attempt = null;
    this.#save();
    if (change.files) rememberFiles(this.name, change.files);
  }

  #save() {
    remember(this.name, this.text || this.#attempt ? { text: this.text, attempt: this.#attempt } : null);
  }

  /** Steers the run in progress, if there is one, or else starts one. @param {string} agent @param {string | null} run */
  async send(agent, run) {
    await this.loaded;
    const { text, files } = this;
    if (!text.trim() && files.length === 0) return;
    const what = JSON.stringify([text, files.map(({ name, size }) => [name, size])]);
    const earlier = this.#attempt?.what === what ? this.#attempt : null;
    // Steering takes only text, so a message with attachments waits its turn.
    const attempt = earlier ?? { key: randomId(), what, steers: files.length === 0 ? run : null, agent };
    this.#attempt = attempt;
    this.#save();
    try {
      await deliver(sessionPath(this.session), text, files, attempt);
    } catch (error) {
      if (error instanceof ApiError && error.isInDoubt) {
        throw new Error(`${error.message} Send the message again: it will not be delivered twice.`, { cause: error });
      }
      // This try was refused, but an earlier one may have arrived.
      this.#attempt = earlier;
      this.#save();
      throw error;
    }
    this.#attempt = null;
    const rest = this.text.startsWith(text) ? this.text.slice(text.length) : this.text;
    this.edit({ text: rest, files: this.files.filter((file) => !files.includes(file)) });
  }
}

/** @param {string} path @param {string} input @param {File[]} files @param {Attempt} attempt */
async function deliver(path, input, files, { key, steers, agent }) {
  try {
    if (steers) return await post(`${path}/runs/${steers}/steer`, { input }, { key });
  } catch (error) {
    // That run ended without hearing it, so it starts the next.
    if (!(error instanceof ApiError && error.status === 409)) throw error;
  }
  return post(`${path}/runs`, { input, agent, attachments: await Promise.all(files.map(encoded)) }, { key });
}

/** @param {File} file */
function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ media_type: file.type, data: reader.result });
    reader.onerror = () => reject(new Error(`${file.name} can no longer be read. Attach it again.`));
    reader.readAsDataURL(file);
  });
}
