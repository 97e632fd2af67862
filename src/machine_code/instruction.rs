//! One instruction of a GPU, as LLVM prints it.

use super::loops::Flow;

/// What a call goes to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Callee {
    At(u64),
    /// An address that is read as the kernel runs.
    Indirect,
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Instruction {
    pub address: u64,
    pub bytes: u64,
    /// The mnemonic and the operands.
    pub text: Box<str>,
    pub flow: Flow,
    pub callee: Option<Callee>,
    /// The address of the code or the variable that this works out.
    pub reference: Option<u64>,
}

/// The operands in an instruction's text. Modifiers such as `offset:16` come after them.
pub fn operands_of(text: &str) -> impl Iterator<Item = &str> {
    text.split([' ', ','])
        .filter(|word| !word.is_empty())
        .skip(1)
}

impl Instruction {
    /// Reads a line such as `s_branch 15   // 0000000057A0: BF82000F <kernel+0xe0>`. `None` for any other line.
    pub fn parse(line: &str) -> Option<Self> {
        let (text, comment) = line.strip_prefix('\t')?.split_once("//")?;
        let (address, encoding) = comment.split_once(':')?;
        let address = u64::from_str_radix(address.trim(), 16).ok()?;
        let mut words = encoding
            .split_whitespace()
            .map_while(|word| u32::from_str_radix(word, 16).ok());
        let first_word = words.next()?;
        let text = text.trim();
        // A branch has its distance in its low half, in words from the next instruction.
        let target = address.wrapping_add_signed(4 + 4 * i64::from(first_word as i16));
        let flow = match text.split(' ').next()? {
            "s_branch" => Flow::Jump(target),
            "s_endpgm" | "s_setpc_b64" | "s_code_end" => Flow::End,
            mnemonic if mnemonic.starts_with("s_cbranch_") => Flow::Branch(target),
            _ => Flow::Next,
        };
        Some(Self {
            address,
            bytes: 4 + 4 * words.count() as u64,
            text: text.into(),
            flow,
            callee: None,
            reference: None,
        })
    }

    pub fn mnemonic(&self) -> &str {
        self.text.split(' ').next().unwrap_or_default()
    }

    pub fn operands(&self) -> impl Iterator<Item = &str> {
        operands_of(&self.text)
    }

    pub fn starts_with_any(&self, starts: &[&str]) -> bool {
        starts.iter().any(|start| self.text.starts_with(start))
    }

    /// Whether the disassembler did not know these bytes.
    pub fn is_undecoded(&self) -> bool {
        self.text.starts_with(['.', '<'])
    }

    /// Whether this loads or stores a thread's scratch memory at a fixed place, as spills do.
    pub fn is_fixed_scratch_access(&self) -> bool {
        // Before gfx942, scratch memory is a buffer. `off` stands where a register with the address would.
        let address_position = match self.mnemonic() {
            mnemonic if mnemonic.starts_with("scratch_store") => 0,
            _ if self.starts_with_any(&["scratch_load", "buffer_load", "buffer_store"]) => 1,
            _ => return false,
        };
        self.operands().nth(address_position) == Some("off")
    }
}

#[cfg(test)]
mod tests {
    use super::{Flow, Instruction};

    #[test]
    fn a_branch_goes_where_its_encoding_says() {
        let line = "\ts_cbranch_execnz 65525   // 000000005870: BF89FFF5 <k+0x148>";
        assert_eq!(Instruction::parse(line).unwrap().flow, Flow::Branch(0x5848));
        assert!(Instruction::parse("0000000000005700 <k>:").is_none());
    }

    #[test]
    fn scratch_that_is_indexed_is_no_spill() {
        for (text, is_fixed) in [
            ("buffer_store_dword v16, off, s[0:3], 0 offset:8", true),
            ("buffer_load_dword v1, v2, s[0:3], 0 offen", false),
            ("global_load_dword v1, v[2:3], off", false),
            ("scratch_load_dwordx2 v[0:1], off, off offset:16", true),
            ("scratch_store_dword off, v1, s32", true),
            ("scratch_store_dword v2, v1, off", false),
            ("scratch_load_dword v1, v2, off", false),
        ] {
            let instruction =
                Instruction::parse(&format!("\t{text} // 00: E0700000 80001000")).unwrap();
            assert_eq!(instruction.is_fixed_scratch_access(), is_fixed, "{text}");
        }
    }
}
