// The page's state, its undo history, and their copy in this tab's sessionStorage.
// An edit is { index, exchanges, fields, query }. It replaces the exchanges from `index` on, and assigns `fields` to
// the state. `query` is set if the edit sends a message.

const STORAGE_KEY = "lmedr-state";

export const state = {
  persona: "",
  greeting: null,
  exchanges: [],
  draft: "",
  undoStack: [],
  redoStack: [],
  profileHash: null,
  ...readStoredState(),
};

export function commitEdit(edit) {
  state.undoStack.push(applyEdit(edit));
  state.redoStack = [];
}

export function undoEdit() {
  state.redoStack.push(applyEdit(state.undoStack.pop()));
}

export function redoEdit() {
  state.undoStack.push(applyEdit(state.redoStack.pop()));
}

// Apply an edit, and return its inverse.
export function applyEdit({ index = 0, exchanges, fields = {}, query }) {
  const previousFields = Object.fromEntries(Object.keys(fields).map((name) => [name, state[name]]));
  const previousExchanges = state.exchanges.slice(index);
  Object.assign(state, fields, { exchanges: [...state.exchanges.slice(0, index), ...exchanges] });
  return { index, exchanges: previousExchanges, fields: previousFields, query };
}

// Store the state, without its undo history if that exceeds the quota. Return whether it was stored.
export function storeState() {
  sessionStorage.removeItem(STORAGE_KEY);
  return tryStoreValue(state) || tryStoreValue({ ...state, undoStack: [], redoStack: [] });
}

// Store `value` with each distinct persona once, since every exchange refers to one.
function tryStoreValue(value) {
  const personaIndices = new Map();
  const json = JSON.stringify(value, (key, item) => {
    if (key !== "persona") return item;
    if (!personaIndices.has(item)) personaIndices.set(item, personaIndices.size);
    return personaIndices.get(item);
  });
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify({ json, personas: [...personaIndices.keys()] }));
    return true;
  } catch {
    return false;
  }
}

function readStoredState() {
  const stored = JSON.parse(sessionStorage.getItem(STORAGE_KEY));
  return stored && JSON.parse(stored.json, (key, item) => (key === "persona" ? stored.personas[item] : item));
}
