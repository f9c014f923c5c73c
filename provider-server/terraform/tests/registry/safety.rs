//! What a faulty or hostile server cannot do.

use std::{io::Cursor, time::Duration};

use windlass_terraform::registry::{Checksum, Tokens};
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::{
    server::{Reply, Server},
    stage::{
        ARCHIVE, DISCOVERY, MIRROR_RELEASE, PROGRAM, SCRIPT, Stage, download_path, installs,
        usual_zip, zh, zip,
    },
};

const OTHER_H1: Checksum = Checksum::Contents([1; 32]);
const OTHER_ZH: Checksum = Checksum::Archive([1; 32]);

#[tokio::test]
async fn a_download_must_be_what_its_server_announced_even_when_pinned() {
    let (stage, swapped) = (Stage::new(), zip(&[(PROGRAM, b"other")]));
    stage.server.set(ARCHIVE, Reply::Bytes(swapped.clone()));
    stage.announce(&[&OTHER_H1.to_string()]);
    for mut request in [stage.by_registry(), stage.by_mirror()] {
        stage.refuses(&request, "not what its server").await;
        request.checksums = vec![zh(&swapped)];
        stage.refuses(&request, "not what its server").await;
    }
}

#[tokio::test]
async fn a_download_must_match_one_of_the_pins() {
    let stage = Stage::new();
    let mut request = stage.by_registry();
    for pins in [vec![OTHER_ZH], vec![OTHER_H1], vec![OTHER_H1, OTHER_ZH]] {
        request.checksums = pins;
        stage.refuses(&request, "matches no --checksum").await;
    }
    request.checksums.push(zh(&usual_zip()));
    installs(&request).await;
}

#[tokio::test]
async fn a_mirror_with_no_known_hash_needs_a_pin() {
    let stage = Stage::new();
    let mut request = stage.by_mirror();
    for hashes in [&[][..], &["h9:future"]] {
        stage.announce(hashes);
        stage.refuses(&request, "pass --checksum").await;
    }
    request.checksums = vec![zh(&usual_zip())];
    installs(&request).await;
}

#[tokio::test]
async fn an_archive_writes_only_plain_files_of_its_own() {
    let outside = tempfile::tempdir().unwrap();
    let absolute = outside.path().join("x").display().to_string();
    let again = format!("./{PROGRAM}");
    let names = [
        "../../x",
        "a/../../x",
        &absolute,
        "..\\x",
        "a\n\x1b",
        &again,
    ];
    let mut archives: Vec<_> = names
        .map(|name| zip(&[(PROGRAM, SCRIPT), (name, b"x")]))
        .into();
    let mut link = ZipWriter::new(Cursor::new(Vec::new()));
    link.add_symlink(PROGRAM, absolute, SimpleFileOptions::default())
        .unwrap();
    archives.push(link.finish().unwrap().into_inner());

    for archive in archives {
        let stage = Stage::with(&archive);
        stage.refuses(&stage.by_mirror(), "no plain file").await;
    }
    assert_eq!(outside.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn an_archive_must_hold_this_plugin() {
    let nested = format!("{PROGRAM}/x");
    for name in ["terraform-provider-demon", "README", &nested] {
        let stage = Stage::with(&zip(&[(name, SCRIPT)]));
        let text = "holds no program terraform-provider-demo";
        stage.refuses(&stage.by_mirror(), text).await;
    }
    let stage = Stage::with(b"not a zip");
    stage.refuses(&stage.by_mirror(), "cannot be read").await;
}

#[tokio::test]
async fn an_answer_over_its_limit_is_refused_whether_or_not_it_says_so() {
    for path in [MIRROR_RELEASE, ARCHIVE] {
        for reply in [Reply::Endless, Reply::Stall(100_001)] {
            let stage = Stage::new();
            stage.server.set(path, reply);
            let mut request = stage.by_mirror();
            (request.limits.json_bytes, request.limits.archive_bytes) = (100_000, 100_000);
            let text = format!("{path} is over the limit of 100000 bytes");
            stage.refuses(&request, &text).await;
        }
    }
}

#[tokio::test]
async fn an_archive_that_unpacks_to_too_much_is_refused() {
    const SIZE: u32 = 1_234_567;
    let honest = zip(&[(PROGRAM, &vec![0; SIZE as usize]), ("README", b"")]);
    let stage = Stage::with(&honest);
    let mut request = stage.by_mirror();
    request.limits.unpacked_bytes = 100_000;
    stage.refuses(&request, "unpacked plugin is over").await;
    request.limits.entries = 1;
    stage.refuses(&request, "limit of 1 entries").await;

    let mut lying = honest.clone();
    for (at, bytes) in honest.windows(4).enumerate() {
        if bytes == SIZE.to_le_bytes() {
            lying[at..at + 4].copy_from_slice(&10_u32.to_le_bytes());
        }
    }
    let stage = Stage::with(&lying);
    let mut request = stage.by_mirror();
    request.limits.unpacked_bytes = 100_000;
    stage.refuses(&request, "cannot be read").await;
}

#[tokio::test]
async fn a_download_that_stalls_ends() {
    let stage = Stage::new();
    stage.server.set(ARCHIVE, Reply::Stall(1000));
    let mut request = stage.by_registry();
    request.limits.stall = Duration::from_secs(1);
    stage.refuses(&request, "timed out").await;
}

#[tokio::test]
async fn a_certificate_must_be_trusted() {
    let stage = Stage::new();
    let mut request = stage.by_registry();
    request.authorities = None;
    stage.refuses(&request, "invalid peer certificate").await;
}

#[tokio::test]
async fn plain_http_is_refused_off_loopback_also_after_a_redirect() {
    let (stage, plain) = (Stage::new(), Server::http());
    // Not loopback by name, yet it could only reach our own server.
    let url = format!("http://0.0.0.0:{}/", plain.port);
    let mut request = stage.by_mirror();
    request.mirror = Some(url.parse().unwrap());
    stage.refuses(&request, "use https").await;

    let signed = Reply::Redirect(format!("{url}?signature=hush"));
    stage.server.set(ARCHIVE, signed);
    stage.refuses(&stage.by_registry(), "use https").await;
    assert!(plain.asked().is_empty());
}

fn token_for(server: &Server) -> Tokens {
    let variable = format!("TF_TOKEN_127_0_0_1:{}", server.port);
    Tokens::from_variables([(variable, "hush".into())])
}

#[tokio::test]
async fn a_token_goes_to_its_host_alone_and_not_with_the_archive() {
    let (stage, front) = (Stage::new(), Server::https());
    let bearers = |server: &Server| -> Vec<_> {
        let asked = server.asked().into_iter();
        asked.map(|asked| asked.authorization).collect()
    };
    let token = || Some("Bearer hush".to_owned());

    front.set(DISCOVERY, Reply::Redirect(stage.server.url(DISCOVERY)));
    let mut request = stage.request(&format!("{}/acme/demo", front.host()));
    request.tokens = token_for(&front);
    installs(&request).await;
    assert_eq!(bearers(&front), [token()]);
    assert_eq!(bearers(&stage.server), [None, None, None]);

    for mut request in [stage.by_registry(), stage.by_mirror()] {
        request.tokens = token_for(&stage.server);
        installs(&request).await;
    }
    let expected = [token(), token(), None, token(), None];
    assert_eq!(bearers(&stage.server)[3..], expected);
}

#[tokio::test]
async fn a_refusal_names_the_variable_and_no_secret() {
    let stage = Stage::new();
    let mut request = stage.by_registry();
    request.tokens = token_for(&stage.server);
    stage.server.set(ARCHIVE, Reply::Status(403));
    stage.refuses(&request, "demo.zip answered 403").await;
    stage.server.set(&download_path(), Reply::Status(401));
    stage.refuses(&request, "set TF_TOKEN_127_0_0_1:").await;
}
