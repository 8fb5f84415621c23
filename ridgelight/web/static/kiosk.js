// Entry point of the kiosk page.

import { findElement } from "./dom.js";
import { mountLiveView } from "./live_view.js";
import { requireSession } from "./session.js";

await requireSession("kiosk", "operator");
mountLiveView(findElement("#live-view"));
