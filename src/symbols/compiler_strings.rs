//! The strings that a compiler passes to libomptarget: `;file;function;line;column;;` for a construct, and
//! `;name;file;line;column;;` for a mapped item.

#[derive(Debug, Default, PartialEq)]
pub struct Described<'a> {
    pub function: Option<&'a str>,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    pub column: Option<u32>,
}

/// The first two fields, which are still joined, then the line and the column.
fn split(text: &str) -> Option<(&str, Option<u32>, Option<u32>)> {
    let mut from_end = text.strip_prefix(';')?.strip_suffix(";;")?.rsplitn(3, ';');
    let mut number = || from_end.next().and_then(|field| field.parse().ok()).filter(|&number| number != 0);
    let (column, line) = (number(), number());
    Some((from_end.next()?, line, column))
}

fn known(field: &str) -> Option<&str> {
    // Flang gives every data construct the file `FIRModule`.
    Some(field).filter(|field| !["", "unknown", "FIRModule"].contains(field))
}

pub fn construct(text: &str) -> Described<'_> {
    let described = split(text).and_then(|(fields, line, column)| {
        let (file, function) = fields.rsplit_once(';')?;
        Some(Described { function: known(function), file: known(file), line, column })
    });
    described.unwrap_or_default()
}

pub fn item_name(text: &str) -> Option<&str> {
    let (fields, ..) = split(text)?;
    // Flang has the file first. No Fortran name holds a dot or a slash, as a file's does.
    let is_path = |field: &str| field.contains(['.', '/']);
    let swapped = fields.rsplit_once(';').filter(|(first, last)| is_path(first) && !is_path(last));
    known(swapped.map(|(_, name)| name).or(Some(fields.split_once(';')?.0))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described<'a>(function: Option<&'a str>, file: Option<&'a str>, line: u32, column: u32) -> Described<'a> {
        Described { function, file, line: Some(line), column: Some(column) }
    }

    #[test]
    fn constructs() {
        assert_eq!(construct(";a;b.c;main;7;1;;"), described(Some("main"), Some("a;b.c"), 7, 1));
        assert_eq!(construct(";FIRModule;_QQmain;19;8;;"), described(Some("_QQmain"), None, 19, 8));
        for nothing in [";unknown;unknown;0;0;;", "", ";;", "main.c:7"] {
            assert_eq!(construct(nothing), Described::default());
        }
    }

    #[test]
    fn items_of_clang_and_of_flang() {
        assert_eq!(item_name(";s.f[0:n / 2];c.cpp;8;44;;"), Some("s.f[0:n / 2]"));
        assert_eq!(item_name(";/src/f.f90;x;16;26;;"), Some("x"));
        assert_eq!(item_name(";f.f90;unknown;21;22;;"), None);
        assert_eq!(item_name(";unknown;unknown;0;0;;"), None);
    }
}
