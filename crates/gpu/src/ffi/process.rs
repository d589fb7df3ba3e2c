//! What worker processes need of the operating system.

use std::process::Command;
use std::time::Duration;

/// The CPU time that this thread has used.
pub fn thread_time() -> Duration {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut now) };
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

/// Has Linux kill the child when the thread that spawned it ends, however that happens.
///
/// Elsewhere this does nothing.
pub fn die_with_parent(command: &mut Command) {
    #[cfg(target_os = "linux")]
    {
        use std::io::Error;
        use std::os::unix::process::{CommandExt, parent_id};

        let parent = std::process::id();
        let tie = move || {
            if unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) } != 0 {
                return Err(Error::last_os_error());
            }
            // The parent may have died before the request was made.
            if parent_id() == parent { Ok(()) } else { Err(Error::from_raw_os_error(libc::ESRCH)) }
        };
        // Between fork and exec, `tie` only makes system calls: it neither allocates nor locks.
        unsafe { command.pre_exec(tie) };
    }
    #[cfg(not(target_os = "linux"))]
    let _ = command;
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    #[test]
    fn a_child_is_killed_when_its_spawner_ends() {
        let spawner = std::thread::spawn(|| {
            let mut command = std::process::Command::new("sleep");
            super::die_with_parent(command.arg("20"));
            command.spawn()
        });
        assert_eq!(spawner.join().unwrap().unwrap().wait().unwrap().signal(), Some(libc::SIGKILL));
    }
}
