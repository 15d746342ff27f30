//! The rule that leads from a frame to its caller's, as the unwind tables give it.
//!
//! The tables describe a frame by its *canonical frame address* (CFA): the caller's stack pointer.

use super::loaded::{Object, PROGRAM_FILE};
use super::stack::{self, Registers, Stack};
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, EhFrameHdr, EhFrameOffset, EndianSlice,
    NativeEndian, Operation, Register, RegisterRule, UnwindContext, UnwindExpression,
    UnwindSection, UnwindTableRow, Vendor,
};
use object::{Object as _, ObjectSection};
use std::sync::OnceLock;

#[cfg(target_arch = "x86_64")]
const SP_FP_AND_VENDOR: (Register, Register, Vendor) =
    (gimli::X86_64::RSP, gimli::X86_64::RBP, Vendor::Default);
#[cfg(target_arch = "aarch64")]
const SP_FP_AND_VENDOR: (Register, Register, Vendor) =
    (gimli::AArch64::SP, gimli::AArch64::X29, Vendor::AArch64);

type Section<'a> = EhFrame<EndianSlice<'a, NativeEndian>>;

/// How to find the registers of a frame's caller.
#[derive(Clone, Copy)]
pub struct Rule {
    cfa: Value,
    return_address: Value,
    fp: Value,
    /// The caller made no call: a signal interrupted it.
    is_signal: bool,
}

/// A register plus an offset. If it has an `addend`, it is the word at that address plus the addend.
/// Compilers, signal frames and coroutine libraries need no other form.
#[derive(Clone, Copy)]
struct Value {
    base: Base,
    offset: i32,
    addend: Option<u16>,
}

#[derive(Clone, Copy)]
enum Base {
    Sp,
    Fp,
    Cfa,
}

impl Rule {
    /// The rule at `address`. There is none for the outermost frame, or for code without unwind tables.
    ///
    /// It is out of line, so that its large frame is on the stack only while it runs.
    #[cold]
    #[inline(never)]
    pub fn find(object: &Object, address: usize) -> Option<Rule> {
        let (start, offset) = find_entry(object, address)?;
        let (section, bases) = section_at(object, start)?;
        let entry = section.fde_from_offset(&bases, offset, Section::cie_from_offset).ok()?;
        let mut context = UnwindContext::<_, OnStack>::new_in();
        let row =
            entry.unwind_info_for_address(&section, &bases, &mut context, address as u64).ok()?;

        let expression = |it| Value::of_expression(it, &section, entry.cie().encoding());
        let saved = |rule| match rule {
            RegisterRule::Offset(offset) => Value::new(Base::Cfa, offset)?.loaded(),
            RegisterRule::Expression(address) => expression(address)?.loaded(),
            _ => None,
        };
        Some(Rule {
            cfa: match *row.cfa() {
                CfaRule::RegisterAndOffset { register, offset } => {
                    Value::of_register(register, offset)?
                }
                CfaRule::Expression(value) => expression(value)?,
            },
            return_address: saved(row.register(entry.cie().return_address_register())?)?,
            fp: match row.register(SP_FP_AND_VENDOR.1) {
                None | Some(RegisterRule::SameValue) => Value::new(Base::Fp, 0)?,
                Some(rule) => saved(rule)?,
            },
            is_signal: entry.is_signal_trampoline(),
        })
    }

    /// The registers of the frame's caller, if it has one.
    ///
    /// # Safety
    /// The registers are those of one of this thread's frames, and this is its rule.
    #[inline]
    pub unsafe fn apply(&self, frame: Registers, stack: &mut Stack) -> Option<Registers> {
        let mut value = |Value { base, offset, addend }, cfa: usize| {
            let sum = [frame.sp, frame.fp, cfa][base as usize].wrapping_add_signed(offset as isize);
            let Some(addend) = addend else { return Some(sum) };
            // SAFETY: the rule says where the frame has saved a register.
            unsafe { stack.read(sum) }?.checked_add(addend.into())
        };
        // A caller's frame lies higher, unless a saved pointer leads to another stack.
        let sp = value(self.cfa, 0).filter(|&sp| sp > frame.sp || self.cfa.addend.is_some())?;
        let (fp, return_address) = (value(self.fp, sp)?, value(self.return_address, sp)?);
        let call = stack::unsigned(return_address).checked_sub(1)?;
        Some(Registers { pc: call + usize::from(self.is_signal), sp, fp })
    }
}

impl Value {
    fn new(base: Base, offset: i64) -> Option<Value> {
        Some(Value { base, offset: offset.try_into().ok()?, addend: None })
    }

    fn of_register(register: Register, offset: i64) -> Option<Value> {
        let (sp, fp, _) = SP_FP_AND_VENDOR;
        let (_, base) = [(sp, Base::Sp), (fp, Base::Fp)].into_iter().find(|it| it.0 == register)?;
        Value::new(base, offset)
    }

    /// The word at the address that this value is.
    fn loaded(self) -> Option<Value> {
        self.addend.is_none().then_some(Value { addend: Some(0), ..self })
    }

    fn of_expression(
        expression: UnwindExpression<usize>,
        section: &Section,
        encoding: gimli::Encoding,
    ) -> Option<Value> {
        let mut operations = expression.get(section).ok()?.operations(encoding);
        let mut value = None::<Value>;
        while let Some(operation) = operations.next().ok()? {
            value = Some(match (value, operation) {
                (None, Operation::RegisterOffset { register, offset, .. }) => {
                    Value::of_register(register, offset)?
                }
                (Some(address), Operation::Deref { size: 8, .. }) => address.loaded()?,
                (Some(word @ Value { addend: Some(0), .. }), Operation::PlusConstant { value }) => {
                    Value { addend: Some(value.try_into().ok()?), ..word }
                }
                _ => return None,
            });
        }
        value
    }
}

/// gimli's working memory. A row has room for every register that a function saves. There is a row for
/// the result, one for the initial rules, and one for a remembered state.
struct OnStack;

impl gimli::UnwindContextStorage<usize> for OnStack {
    type Rules = [(Register, RegisterRule<usize>); 24];
    type Stack = [UnwindTableRow<usize, OnStack>; 3];
}

/// The unwind tables that start at this address.
fn section_at<'a>(object: &Object<'a>, start: usize) -> Option<(Section<'a>, BaseAddresses)> {
    let mut section = EhFrame::new(object.bytes_from(start)?, NativeEndian);
    section.set_vendor(SP_FP_AND_VENDOR.2);
    Some((section, BaseAddresses::default().set_eh_frame(start as u64)))
}

/// The address of the index that the linker made of the unwind tables.
fn linkers_index(object: &Object) -> Option<usize> {
    let header = object.headers.iter().find(|header| header.p_type == libc::PT_GNU_EH_FRAME)?;
    Some(object.range(header).start)
}

/// Where the object's unwind tables start, and where in them the last entry up to `address` is.
fn find_entry(object: &Object, address: usize) -> Option<(usize, EhFrameOffset)> {
    let Some(at) = linkers_index(object) else {
        let OwnIndex { start, entries } = OWN_INDEX.get().filter(|_| object.path.is_empty())?;
        let after = entries.partition_point(|&(function, _)| function <= address as u64);
        return Some((*start, EhFrameOffset(entries[..after].last()?.1)));
    };
    let bases = BaseAddresses::default().set_eh_frame_hdr(at as u64);
    let index = EhFrameHdr::new(object.bytes_from(at)?, NativeEndian).parse(&bases, 8).ok()?;
    let table = index.table()?;
    let offset = table.pointer_to_offset(table.lookup(address as u64, &bases).ok()?).ok()?;
    Some((index.eh_frame_ptr().direct().ok()? as usize, offset))
}

/// The index of an executable for which the linker made none. GCC links static ones that way.
static OWN_INDEX: OnceLock<OwnIndex> = OnceLock::new();

struct OwnIndex {
    /// The address of the unwind tables.
    start: usize,
    /// The address of each function in order, and the offset of its entry.
    entries: Vec<(u64, usize)>,
}

/// Indexes the executable's unwind tables, unless the linker has.
pub fn prepare(program: &Object) -> Option<()> {
    if linkers_index(program).is_some() {
        return None;
    }
    // Only the file says where its sections are.
    // SAFETY: the kernel lets nobody write to the file of a running program.
    let file = unsafe { memmap2::Mmap::map(&std::fs::File::open(PROGRAM_FILE).ok()?) }.ok()?;
    let in_file = object::File::parse(&*file).ok()?.section_by_name(".eh_frame")?.address();
    let start = program.bias.wrapping_add(in_file as usize);
    let (section, bases) = section_at(program, start)?;
    let (mut all, mut entries) = (section.entries(&bases), Vec::new());
    while let Ok(Some(entry)) = all.next() {
        if let CieOrFde::Fde(entry) = entry
            && let Ok(entry) = entry.parse(Section::cie_from_offset)
        {
            entries.push((entry.initial_address(), entry.offset()));
        }
    }
    entries.sort_unstable();
    OWN_INDEX.set(OwnIndex { start, entries }).ok()
}
