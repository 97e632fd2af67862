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
    let mut number = || {
        from_end
            .next()
            .and_then(|field| field.parse().ok())
            .filter(|&number| number != 0)
    };
    let column = number();
    let line = number();
    Some((from_end.next()?, line, column))
}

fn known(field: &str) -> Option<&str> {
    // Flang gives every data construct the file `FIRModule`.
    Some(field).filter(|field| !["", "unknown", "FIRModule"].contains(field))
}

pub fn construct(text: &str) -> Described<'_> {
    let described = split(text).and_then(|(fields, line, column)| {
        let (file, function) = fields.rsplit_once(';')?;
        Some(Described {
            function: known(function),
            file: known(file),
            line,
            column,
        })
    });
    described.unwrap_or_default()
}

#[derive(Debug, Default, PartialEq)]
pub struct DescribedItem<'a> {
    pub name: Option<&'a str>,
    /// Where the variable is declared. For an implicit map of flang's, this is where the construct is.
    pub file: Option<&'a str>,
}

pub fn item(text: &str) -> DescribedItem<'_> {
    let described = split(text).and_then(|(fields, ..)| {
        // Flang has the file first until version 22. No Fortran name holds a dot or a slash, as a file's does.
        let is_path = |field: &str| field.contains(['.', '/']);
        let swapped = fields
            .rsplit_once(';')
            .filter(|(first, last)| is_path(first) && !is_path(last));
        let (name, file) = swapped
            .map(|(file, name)| (name, file))
            .or(fields.split_once(';'))?;
        Some(DescribedItem {
            name: known(name),
            file: known(file),
        })
    });
    described.unwrap_or_default()
}

pub fn is_fortran_file(path: &str) -> bool {
    let extension = path
        .rsplit_once('.')
        .map_or("", |(_, extension)| extension)
        .to_ascii_lowercase();
    [
        "f", "for", "ftn", "fpp", "f77", "f90", "f95", "f03", "f08", "f18", "fypp", "mod",
    ]
    .contains(&&*extension)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described<'a>(
        function: Option<&'a str>,
        file: Option<&'a str>,
        line: u32,
        column: u32,
    ) -> Described<'a> {
        Described {
            function,
            file,
            line: Some(line),
            column: Some(column),
        }
    }

    #[test]
    fn constructs() {
        assert_eq!(
            construct(";a;b.c;main;7;1;;"),
            described(Some("main"), Some("a;b.c"), 7, 1)
        );
        assert_eq!(
            construct(";FIRModule;_QQmain;19;8;;"),
            described(Some("_QQmain"), None, 19, 8)
        );
        for nothing in [";unknown;unknown;0;0;;", "", ";;", "main.c:7"] {
            assert_eq!(construct(nothing), Described::default());
        }
    }

    #[test]
    fn items_of_clang_and_of_flang() {
        assert_eq!(
            item(";s.f[0:n / 2];c.cpp;8;44;;").name,
            Some("s.f[0:n / 2]")
        );
        assert_eq!(item(";/src/f.f90;x;16;26;;").name, Some("x"));
        assert_eq!(item(";f.f90;unknown;21;22;;").name, None);
        assert_eq!(item(";unknown;unknown;0;0;;").name, None);
    }
}
