// The worker that all of a browser's tabs share.

import { serve } from "./hub.js";

addEventListener("connect", (event) => /** @type {MessageEvent} */ (event).ports.forEach(serve));
