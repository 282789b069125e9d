/* A few checked round trips of one of bench's tests, with a listener or with a second process here. */
#pragma once

#include "cli/bench/kind.h"
#include "cli/doctor/examination.h"
#include "cli/doctor/isolate.h"

struct exchange {
	const char *variant; /* of bench's latency tests, such as "stream"; NULL only asks for the peer's version */
	enum path path;
	const char *own_address; /* without a listener, where the two ends meet; NULL for loopback */
	/* What came of it, as far as it got. */
	bool connected, welcomed, same_host;
	char version[PEER_VERSION_MAX];
	char way[PATH_TEXT_MAX]; /* of the last put or get */
	struct fate fate;
};

/* False, with the reason in fate.problem, unless every byte arrived by that path. */
bool exchange_try(struct exchange *exchange, const struct request *request);
