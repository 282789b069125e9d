/* Everything that a test program needs. */
#pragma once

#include "support/calls.h"
#include "support/check.h"
#include "support/child.h"
#include "support/clock.h"
#include "support/confine.h"
#include "support/datagrams.h"
#include "support/environment.h"
#include "support/exposed.h"
#include "support/mapped.h"
#include "support/random.h"
#include "support/runner.h"
#include "support/sockets.h"
#include "support/task.h"
#include "support/transfer.h"
#include "support/usage.h"
#include "support/waits.h"
