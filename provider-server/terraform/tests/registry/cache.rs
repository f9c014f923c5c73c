//! The cache, alone and shared.

use std::{fs, time::Duration};

use futures::future::join_all;
use windlass_terraform::registry::{self, Checksum};

use crate::{
    server::Reply,
    stage::{ARCHIVE, MIRROR_RELEASE, Stage, failure, installs, usual_zip, zh},
};

#[tokio::test]
async fn a_hit_asks_no_server_and_still_checks_the_pins() {
    let stage = Stage::new();
    let mut request = stage.by_mirror();
    let program = installs(&request).await;
    assert_eq!(installs(&request).await, program);

    request.checksums = vec![Checksum::Archive([1; 32])];
    let message = failure(&request).await;
    assert!(message.contains("matches no --checksum"), "{message}");
    request.checksums.push(zh(&usual_zip()));
    assert_eq!(installs(&request).await, program);
    assert_eq!(stage.server.paths(), [MIRROR_RELEASE, ARCHIVE]);
}

#[tokio::test]
async fn a_damaged_entry_is_refused_and_its_remedy_works() {
    let stage = Stage::new();
    let mut request = stage.by_mirror();
    request.checksums = vec![zh(&usual_zip())];
    let program = installs(&request).await;
    let damages: [(&dyn Fn() -> _, _); 3] = [
        (&|| fs::write(&program, "other"), "has changed"),
        (
            &|| fs::write(program.with_file_name("x"), ""),
            "has changed",
        ),
        (&|| fs::remove_file(&program), "is incomplete"),
    ];
    for (damage, text) in damages {
        damage().unwrap();
        let message = failure(&request).await;
        assert!(message.contains(text), "{message}");
        fs::remove_dir_all(message.split_once("remove ").unwrap().1).unwrap();
        installs(&request).await;
    }
}

#[tokio::test]
async fn concurrent_starts_download_once() {
    let stage = Stage::new();
    let request = stage.by_mirror();
    let programs = join_all((0..8).map(|_| installs(&request))).await;
    assert!(programs.iter().all(|program| *program == programs[0]));
    assert_eq!(stage.server.paths(), [MIRROR_RELEASE, ARCHIVE]);
}

#[tokio::test]
async fn an_abandoned_download_leaves_nothing_and_blocks_nobody() {
    let stage = Stage::new();
    stage.server.set(ARCHIVE, Reply::Stall(1000));
    let request = stage.by_mirror();
    let has_begun = async {
        while stage.files().is_empty() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        stage.files().remove(0)
    };
    let partial = tokio::select! {
        outcome = registry::install(&request) => panic!("{outcome:?}"),
        partial = has_begun => partial,
    };
    assert!(stage.files().is_empty());

    // What a killed process would have left.
    fs::create_dir(partial.parent().unwrap()).unwrap();
    fs::write(&partial, "half").unwrap();
    stage.server.set(ARCHIVE, Reply::Bytes(usual_zip()));
    installs(&request).await;
    assert!(!partial.exists());
}

#[tokio::test]
async fn a_cache_that_cannot_be_made_is_named() {
    let stage = Stage::new();
    fs::write(stage.cache(), "").unwrap();
    let message = failure(&stage.by_mirror()).await;
    assert!(message.contains("--cache-dir"), "{message}");
}
