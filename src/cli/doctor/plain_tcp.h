/* What the doctor runs under `shunt run`: two processes that use a plain TCP connection and know nothing of shunt. */
#pragma once

/* The start of the line that it prints, unless it fails. */
#define PLAIN_TCP_MOVED "moved: "
#define PLAIN_TCP_STAYED "stayed: "
