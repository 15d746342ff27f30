//! Reading this thread's registers and its stack.
//!
//! The bounds of the stack are unknown, since it may be a coroutine's or a signal handler's. The unwind
//! tables may also lead past its end, as some coroutine libraries' do. So the kernel is asked about each
//! page before the first read from it.

use crate::sys::os;
use core::arch::asm;
use core::ptr::with_exposed_provenance as pointer;

/// No page is smaller than this.
pub const LEAST_PAGE: usize = 4096;

/// The registers that lead from a frame to its caller's.
#[derive(Clone, Copy)]
pub struct Registers {
    /// An address within the frame's present instruction, which for most frames is a call.
    pub pc: usize,
    pub sp: usize,
    pub fp: usize,
}

impl Registers {
    /// Those of the function that this is inlined into.
    #[inline(always)]
    pub fn here() -> Registers {
        let (pc, sp, fp);
        // SAFETY: this only copies registers. Since it may use the stack, and clobbers AArch64's link
        // register, the function has set up its frame by now.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp", out("rax") pc, out("rcx") sp, out("rdx") fp);
            #[cfg(target_arch = "aarch64")]
            asm!("adr {}, .", "mov {}, sp", "mov {}, x29", out(reg) pc, out(reg) sp, out(reg) fp, out("lr") _);
        }
        Registers { pc, sp, fp }
    }
}

/// A saved return address without the signature that AArch64 may have put in its top bits.
pub fn unsigned(address: usize) -> usize {
    #[cfg(target_arch = "aarch64")]
    let address = {
        let stripped;
        // SAFETY: this is `xpaclri`, which changes only the link register. Older processors skip it.
        unsafe { asm!("hint #7", inout("lr") address => stripped, options(pure, nomem, nostack)) };
        stripped
    };
    address
}

/// Reads words during one walk.
pub struct Stack {
    /// The number of the last page that was found readable.
    page: usize,
}

impl Stack {
    /// The stack that these registers point into.
    pub fn new(registers: Registers) -> Stack {
        Stack { page: registers.sp / LEAST_PAGE }
    }

    /// The word at `address`, if that is readable.
    ///
    /// # Safety
    /// No other thread unmaps or writes the word meanwhile. That is so for this thread's frames.
    #[inline]
    pub unsafe fn read(&mut self, address: usize) -> Option<usize> {
        let page = address / LEAST_PAGE;
        if !address.is_multiple_of(size_of::<usize>()) || page != self.page && !is_readable(address)
        {
            return None;
        }
        self.page = page;
        // SAFETY: the word is aligned, and its page is readable.
        Some(unsafe { pointer::<usize>(address).read_volatile() })
    }
}

/// Has the kernel read the word, which fails with `EFAULT` where a read of our own would crash.
fn is_readable(address: usize) -> bool {
    let compare = (libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG) as usize;
    // SAFETY: the call compares the word with zero, and then wakes no waiters and moves none.
    let result = unsafe { os::syscall(libc::SYS_futex, [address, compare, 0, 0, address, 0]) };
    result == 0 || result == -libc::EAGAIN as isize
}
