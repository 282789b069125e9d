/* vfork's child returns through its parent's stack, so the wrapper must leave no frame there. */
#include "faces/preload/face.h"
#include "faces/preload/tail_call.h"

void *prepare_for_vfork(void)
{
	before_clone(CLONE_VM | CLONE_VFORK);
	return next_function(LIBC_vfork);
}

INTERPOSE_BY_TAIL_CALL(vfork, prepare_for_vfork);
INTERPOSE_BY_TAIL_CALL(__vfork, prepare_for_vfork);
