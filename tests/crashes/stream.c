/* The crash campaign for byte streams: rsockets, plain sockets under the preload, and kernel TCP. */
#include "crashes/campaign/stream_face.h"

int main(int argc, char **argv)
{
	const struct face face = stream_face();
	return run_campaign(&face, argc, argv);
}
