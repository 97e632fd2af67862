//! The whole text and JSON of each released file's report, so that any change of output shows as a diff.
//!
//! After a change that is meant, `INSTA_UPDATE=always cargo test --test formats` writes the snapshots anew.

use testbed::hsaprof_in;

const FILES: [&str; 7] = [
    "v1.db", "v1.hsaj", "v1.hsas", "v2.db", "v2.hsaj", "v3.db", "v3.hsaj",
];

#[test]
fn each_released_file_gives_the_report_of_its_snapshot() {
    let folder = tempfile::tempdir().unwrap();
    for file in FILES {
        super::unpack(file, folder.path());
        for format in ["text", "json"] {
            let arguments = ["report", file, "--format", format, "--top", "0"];
            let report = hsaprof_in(folder.path(), &arguments).succeeded().stdout;
            insta::assert_snapshot!(format!("{file}.{format}"), report);
        }
    }
}
