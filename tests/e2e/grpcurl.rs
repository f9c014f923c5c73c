//! The commands of `docs/grpcurl.md`, run as they stand.

use std::{env, fs, path::Path};

use serde_json::{Value, json};
use windlass_devkit::{Postgres, Tool};

use crate::{
    python::{self, checkout},
    support::{MARKER, World, tests},
};

tests![the_guide_lists_describes_and_calls_every_provider];

/// Printed after each block.
const END: &str = "end-of-block";

/// The page's `sh` blocks, as one script.
fn script() -> String {
    let page = fs::read_to_string(checkout("docs/grpcurl.md")).unwrap();
    let blocks = page.split("```sh\n").skip(1);
    let lines = blocks.flat_map(|rest| [rest.split_once("```").unwrap().0, "echo ", END, "\n"]);
    lines.collect()
}

/// The JSON messages among other text. grpcurl indents all but their first and last lines.
fn messages(output: &str) -> Vec<Value> {
    let starts = output.match_indices('{').map(|(at, _)| output.split_at(at));
    starts
        .filter(|(before, _)| before.is_empty() || before.ends_with('\n'))
        .map(|(_, rest)| {
            serde_json::Deserializer::from_str(rest)
                .into_iter()
                .next()
                .unwrap()
                .unwrap()
        })
        .collect()
}

fn outputs(answer: &Value) -> Value {
    let text = answer["snapshot"]["outputsJson"].as_str();
    text.unwrap_or_else(|| panic!("no outputs in {answer}"))
        .parse()
        .unwrap()
}

async fn the_guide_lists_describes_and_calls_every_provider(world: &World) {
    let (server, dir) = (world.postgresql().await, world.scratch());
    let (cloud, files) = (dir.join("cloud"), dir.join("files"));
    let (sandbox_socket, python_socket) = (dir.join("sandbox.sock"), dir.join("python.sock"));
    let sandbox = ["sandbox", "--dir", cloud.to_str().unwrap()];
    let _providers = tokio::join!(
        world.serve(&sandbox, &sandbox_socket),
        python::serve(world, &files, &python_socket)
    );
    let role = world.unique("grpcurl");
    let create = format!("CREATE ROLE {role} LOGIN PASSWORD '{MARKER}'");
    server.sql(&create).await.unwrap();

    let grpcurl = Tool::Grpcurl.path().await.unwrap();
    let path = format!(
        "{}:{}",
        grpcurl.parent().unwrap().display(),
        env::var("PATH").unwrap()
    );
    let address = |socket: &Path| format!("unix://{}", socket.display());
    let output = tokio::process::Command::new("bash")
        .args(["-euo", "pipefail", "-c", &script()])
        .env("PATH", path)
        .env("SANDBOX", address(&sandbox_socket))
        .env("POSTGRESQL", address(&world.postgresql_socket()))
        .env("FILES", address(&python_socket))
        .env("PGHOST", Postgres::HOST)
        .env("PGPORT", server.port().to_string())
        .env("PGUSER", role)
        .env("PGPASSWORD", MARKER)
        .output()
        .await
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(!printed.contains(MARKER));
    let blocks: Vec<_> = printed.split(END).collect();
    let [look, bucket, file, slow, config, "\n"] = blocks[..] else {
        panic!("the page has other blocks than this test knows: {printed}");
    };

    for line in [
        "\nwindlass.provider.v1.ProviderService\n",
        "rpc Observe (",
        "\"SERVING\"",
    ] {
        assert_eq!(look.matches(line).count(), 3, "{line} in {look}");
    }
    let look = messages(look);
    let groups: Vec<_> = look
        .iter()
        .filter_map(|message| message["group"].as_str())
        .collect();
    assert_eq!(
        groups,
        [
            "sandbox.windlass.io",
            "postgresql.windlass.io",
            "files.example.com"
        ]
    );
    assert!(
        look.last().unwrap()["inputSchemaJson"]
            .as_str()
            .unwrap()
            .contains("forceDelete")
    );

    let [created, updated, observed, listed, deleted] = messages(bucket).try_into().unwrap();
    assert_eq!(outputs(&created["outcome"]["done"])["size"], 1);
    assert_eq!(outputs(&updated["outcome"]["done"])["size"], 2);
    assert_eq!(outputs(&observed)["size"], 2);
    assert_eq!(listed["resources"][0]["externalName"], "demo.photos");
    assert!(deleted["outcome"]["done"].is_object());
    assert!(!cloud.join("bucket/demo.photos.json").exists());

    let [_, observed, _] = messages(file).try_into().unwrap();
    assert_eq!(
        outputs(&observed),
        json!({"name": "note.txt", "content": "hello", "mode": "0644"})
    );
    assert_eq!(fs::read_dir(files).unwrap().count(), 0);

    let [started, ended, _] = messages(slow).try_into().unwrap();
    assert!(started["outcome"]["pending"].is_object(), "{started}");
    assert_eq!(outputs(&ended["done"])["delayMs"], 2000);

    let [observed] = messages(config).try_into().unwrap();
    assert_eq!(outputs(&observed)["owner"], "postgres");
}
