// flock(2), which Node lacks. file_lock.cpp is the other side.

export interface FileLockExports {
  /** False if another holds the lock. The kernel drops it when the descriptor is closed, so also at a crash. */
  tryLock(descriptor: number): boolean;
}
