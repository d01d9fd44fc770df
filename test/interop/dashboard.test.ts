// One file runs them all, so that they share one browser.
import "./dashboard/stages.ts";
import "./dashboard/sessions.ts";
import "./dashboard/panels.ts";
