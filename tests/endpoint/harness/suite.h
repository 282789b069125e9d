/* Everything that a program of the endpoint suite needs. */
#pragma once

#include "endpoint/harness/ends.h"
#include "endpoint/harness/peer.h"
#include "endpoint/harness/target.h"
#include "support/suite.h"
