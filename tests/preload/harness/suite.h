/* Everything that a program of the preload's suite needs. */
#pragma once

#include "preload/harness/peer.h"
#include "preload/harness/ring.h"
#include "preload/harness/sender.h"
#include "preload/harness/signals.h"
#include "support/suite.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
