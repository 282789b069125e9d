/* What the doctor runs under `shunt run`: two processes that use a plain TCP connection and know nothing of shunt. */
#pragma once

/* Unless it fails, the program prints a line that starts with one of these. check_preload.c looks for them. */
#define PLAIN_TCP_MOVED "moved: "
#define PLAIN_TCP_STAYED "stayed: "
