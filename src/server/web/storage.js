// What a person has typed or chosen and not yet sent. It outlives a change of page and a reload.

/** A value that this tab keeps. @param {string} key @returns {any} */
export const recall = (key) => JSON.parse(sessionStorage.getItem(`greenroom ${location.search} ${key}`) ?? "null");

/** @param {string} key @param {unknown} value null to forget it */
export function remember(key, value) {
  const name = `greenroom ${location.search} ${key}`;
  try {
    if (value === null) sessionStorage.removeItem(name);
    else sessionStorage.setItem(name, JSON.stringify(value));
  } catch {
    // The storage is full. The page still has the value until it is left.
  }
}

/** Attachments are too large for that storage, so they are kept in a database. @type {Promise<IDBDatabase> | undefined} */
let database;

/** @template T @param {IDBRequest<T>} request @returns {Promise<T>} */
const answerTo = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

/** A browser that allows no database keeps no files. @param {(files: IDBObjectStore) => IDBRequest} ask */
async function withFiles(ask) {
  try {
    database ??= answerTo(
      Object.assign(indexedDB.open("greenroom"), {
        onupgradeneeded: (/** @type {any} */ event) => event.target.result.createObjectStore("files"),
      }),
    );
    return await answerTo(ask((await database).transaction("files", "readwrite").objectStore("files")));
  } catch {
    return undefined;
  }
}

/** @param {string} key @returns {Promise<File[]>} */
export const recallFiles = async (key) => (await withFiles((store) => store.get(key))) ?? [];

/** @param {string} key @param {File[]} files */
export const rememberFiles = (key, files) =>
  withFiles((store) => (files.length > 0 ? store.put(files, key) : store.delete(key)));

export const forgetDrafts = () => withFiles((store) => store.clear());
