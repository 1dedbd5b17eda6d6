// Attempts in the store of examples. The server asks the model itself, and answers once the row is committed.

import { call, get } from "./api.js";

export default {
  isStore: true,
  run: ([round, rival], { request, meant }) =>
    call("POST", "attempts", { round: round.name, rival: rival?.name, request, label: meant }),
  list: (task, after) => get("attempts", { task, ...(after && { after }) }),
  open: ({ id }) => get("attempt", { id }),
  relabel: ({ id }, label) => call("PATCH", "attempt", { id, label }),
  remove: ({ id }) => call("DELETE", `attempt?id=${id}`),
};
