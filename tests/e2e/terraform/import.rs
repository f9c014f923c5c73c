//! `windlass import --from-state`, on state files that real `tofu` wrote.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::Output,
};

use serde_json::{Value, json};
use windlass_devkit::{Moto, Tool, terraform_plugin};
use windlass_terraform::registry::Platform;

use super::bridge::{Bridge, Setup, Trail};
use crate::support::{MARKER, Namespace, Object, World, ensure, eventually, tests, windlass};

tests![
    a_state_file_is_adopted_with_no_change_and_its_generated_values,
    provider_blocks_and_states_never_share_a_name,
    what_cannot_be_imported_is_named_with_its_remedy;
    large: aws_resources_are_adopted_with_no_change,
];

/// A Terraform project whose plugins come from a folder.
struct Project {
    dir: PathBuf,
    env: Vec<(String, String)>,
}

impl Project {
    async fn applied(
        world: &World,
        plugins: &[&str],
        mut config: Value,
        moto: Option<&Moto>,
    ) -> Self {
        let dir = world.scratch();
        for name in plugins {
            let source = format!("example.test/tests/{name}");
            let package = dir.join(format!("mirror/{source}/1.0.0/{}", Platform::current()));
            fs::create_dir_all(&package).unwrap();
            let program = package.join(format!("terraform-provider-{name}_v1.0.0"));
            symlink(terraform_plugin(name).await.unwrap(), program).unwrap();
            config["terraform"]["required_providers"][name] = json!({"source": source});
        }
        fs::write(dir.join("main.tf.json"), config.to_string()).unwrap();
        fs::write(dir.join("empty.tfrc"), "").unwrap();
        let env = moto.map(Moto::plugin_env).unwrap_or_default();
        let project = Self { dir, env };
        project.tofu(&["init", "-plugin-dir=mirror"]).await;
        project.tofu(&["apply", "-auto-approve"]).await;
        project
    }

    async fn tofu(&self, arguments: &[&str]) {
        let mut tofu = tokio::process::Command::new(Tool::Tofu.path().await.unwrap());
        tofu.args(arguments)
            .current_dir(&self.dir)
            .envs(self.env.clone());
        tofu.env("CHECKPOINT_DISABLE", "1")
            .env("TF_CLI_CONFIG_FILE", "empty.tfrc");
        let output = tofu.output().await.unwrap();
        assert!(output.status.success(), "{}", stderr(&output));
    }

    async fn import(&self, arguments: &[&str]) -> Output {
        let mut import = tokio::process::Command::from(windlass());
        import.args(["import", "--from-state"]).args(arguments);
        import.current_dir(&self.dir).envs(self.env.clone());
        import.output().await.unwrap()
    }

    /// Imports, applies, and waits for every object. Returns them.
    async fn adopt(&self, world: &World, namespace: &Namespace) -> Vec<Value> {
        let mut trail = Trail::follow(world, namespace);
        let output = self
            .import(&["terraform.tfstate", "-n", &namespace.name, "--out", "out"])
            .await;
        assert!(output.status.success(), "{}", stderr(&output));
        assert!(!stderr(&output).contains("warning"), "{}", stderr(&output));
        let out = self.dir.join("out");
        let out = out.display();
        // Discovery, which kubectl asks, learns of a new kind a moment after its Provider is Ready.
        let trial = format!(
            "kubectl create --dry-run=client -f {out}/resources.yaml 2>&1 && echo served; true"
        );
        eventually(async || {
            let said = world.shell(&trial).await;
            ensure(said.ends_with("served\n"), said)
        })
        .await;
        // The objects go first, as they may in a GitOps tool.
        let applied = world
            .shell(&format!("kubectl create -o json -f {out}/resources.yaml"))
            .await;
        world
            .shell(&format!("kubectl create -f {out}/secrets.yaml"))
            .await;

        let mut objects = Vec::new();
        for item in serde_json::Deserializer::from_str(&applied).into_iter::<Value>() {
            let item = item.unwrap();
            let [api_version, kind, name] = [
                &item["apiVersion"],
                &item["kind"],
                &item["metadata"]["name"],
            ]
            .map(|text| text.as_str().unwrap());
            let object: Object = namespace.object(api_version, kind, name);
            objects.push(object.ready().await);
        }
        assert_eq!(trail.count("pass::act: sending "), 0);
        objects
    }

    fn attributes(&self, type_name: &str) -> Value {
        let state: Value =
            serde_json::from_slice(&fs::read(self.dir.join("terraform.tfstate")).unwrap()).unwrap();
        let mut resources = state["resources"].as_array().unwrap().iter();
        let resource = resources
            .find(|resource| resource["type"] == type_name)
            .unwrap();
        resource["instances"][0]["attributes"].clone()
    }
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

async fn serve(world: &World, plugin: &str, kinds: &[&str], moto: Option<&Moto>) -> Bridge {
    let name = Some(plugin);
    Bridge::start_with(
        world,
        plugin,
        Setup {
            kinds,
            name,
            moto,
            ..Setup::default()
        },
    )
    .await
}

fn small_config(files: &Path) -> Value {
    // Each of these is something other than text to some YAML parser.
    let words = "yes No y on 0123 0o7 0x1F 1e3 1_000 .5 null ~ 12:30:45 2001-01-01 = << - é *a #b";
    let mut keepers: Value = words.split(' ').map(|word| (word, word)).collect();
    keepers["lines"] = " one \r\n\ttwo\u{85}\u{2028}\n\n".into();
    keepers["empty"] = "".into();
    json!({
        "variable": {"token": {"default": MARKER, "sensitive": true}},
        "data": {"tls_public_key": {"ca": {"private_key_pem": "${tls_private_key.ca.private_key_pem}"}}},
        "resource": {
            "random_password": {"db_admin": {"length": 24, "special": false, "keepers": keepers}},
            "random_id": {"suffix": {"for_each": {"eu/West": 1, "eu_west": 2}, "byte_length": 4}},
            "random_integer": {"big": {"min": 9_007_199_254_740_993_u64, "max": 9_007_199_254_740_999_u64}},
            "tls_private_key": {"ca": {"algorithm": "ECDSA", "ecdsa_curve": "P256"}},
            "tls_self_signed_cert": {"ca": {
                "private_key_pem": "${tls_private_key.ca.private_key_pem}",
                "validity_period_hours": 1000,
                "allowed_uses": ["cert_signing"],
                "is_ca_certificate": true,
                "subject": [{"common_name": "ca.example.test"}],
            }},
            // Only the state file knows that these two fields hold secrets.
            "local_file": {"env": {"filename": files.join("env"), "content": "TOKEN=${var.token}"}},
            "null_resource": {"hook": {"triggers": {"plain": "a", "api.token": "${var.token}"}}},
        },
    })
}

async fn a_state_file_is_adopted_with_no_change_and_its_generated_values(world: &World) {
    let plugins = ["random", "tls", "local", "null"];
    let project = Project::applied(world, &plugins, small_config(&world.scratch()), None).await;
    let _bridges = tokio::join!(
        serve(world, "random", &["Password", "Id", "Integer"], None),
        serve(world, "tls", &["PrivateKey", "SelfSignedCert"], None),
        serve(world, "local", &["File"], None),
        serve(world, "null", &["Resource"], None),
    );
    let namespace = world.namespace().await;
    let objects = project.adopt(world, &namespace).await;
    assert_eq!(objects.len(), 8);

    let password = project.attributes("random_password");
    let key = project.attributes("tls_private_key");
    let published =
        async |name: &str, key: &str| namespace.secret(name).values().await[key].clone();
    assert_eq!(
        published("db-admin-random-password", "result").await,
        password["result"]
    );
    assert_eq!(
        published("ca-tls-private-key", "privateKeyPem").await,
        key["private_key_pem"]
    );
    let observed = |kind: &str| {
        &objects
            .iter()
            .find(|object| object["kind"] == kind)
            .unwrap()["status"]["atProvider"]
    };
    assert_eq!(observed("Password")["keepers"], password["keepers"]);
    assert_eq!(
        observed("Integer")["result"],
        project.attributes("random_integer")["result"]
    );
    assert_eq!(
        observed("SelfSignedCert")["certPem"],
        project.attributes("tls_self_signed_cert")["cert_pem"]
    );

    let public = fs::read_to_string(project.dir.join("out/resources.yaml")).unwrap()
        + &json!(objects).to_string();
    for secret in [MARKER, "PRIVATE KEY", password["result"].as_str().unwrap()] {
        assert!(!public.contains(secret), "{secret}");
    }
    let secrets = fs::metadata(project.dir.join("out/secrets.yaml")).unwrap();
    assert_eq!(secrets.permissions().mode() & 0o077, 0);

    // Once adopted, an object lives on its own state, and a replacement makes a new value.
    namespace
        .secret("db-admin-random-password-import")
        .delete()
        .await;
    let adopted = namespace.object("random.tf.windlass.io/v1", "Password", "db-admin");
    let spec = json!({"externalName": null, "adoptStateFrom": null, "approval": "Never", "forProvider": {"length": 30}});
    adopted.patch(json!({"spec": spec})).await;
    adopted.ready().await;
    let replaced = published("db-admin-random-password", "result").await;
    assert!(replaced.len() == 30 && replaced.chars().all(char::is_alphanumeric));
}

async fn provider_blocks_and_states_never_share_a_name(world: &World) {
    let config = json!({"resource": {"tls_private_key": {"k": {"algorithm": "ED25519"}}}});
    let project = Project::applied(world, &["tls"], config, None).await;
    let state = fs::read(project.dir.join("terraform.tfstate")).unwrap();
    let mut state: Value = serde_json::from_slice(&state).unwrap();
    let blocks = [
        ("root", "", ""),
        ("prod", "module.prod.", ""),
        ("staging", "module.staging.", ""),
        ("us_east", "", ".us_east"),
        ("us-east", "", ".us-east"),
        ("named", "", ".default"),
    ];
    let copies = blocks.map(|(name, module, alias)| {
        let mut resource = state["resources"][0].clone();
        resource["name"] = name.into();
        resource["provider"] =
            format!(r#"{module}provider["example.test/tests/tls"]{alias}"#).into();
        resource
    });
    state["resources"] = json!(copies);

    // By resource: the names of its object and its Secrets, and that of its config.
    let names = async |state: &Value, options: &[&str]| {
        fs::write(project.dir.join("edited"), state.to_string()).unwrap();
        let output = project.import(&[&["edited"], options].concat()).await;
        assert!(
            stderr(&output).contains("kubectl create"),
            "{}",
            stderr(&output)
        );
        let mut names = BTreeMap::<String, BTreeSet<String>>::new();
        for document in String::from_utf8(output.stdout)
            .unwrap()
            .split("---\n# ")
            .skip(1)
        {
            let (address, text) = document.split_once('\n').unwrap();
            let object: Value = serde_saphyr::from_str(text).unwrap();
            let taken = names.entry(address.into()).or_default();
            taken.insert(format!("{} {}", object["kind"], object["metadata"]["name"]));
            if object["kind"] != "Secret" {
                let config = object["spec"]["providerConfigRef"]["name"].as_str();
                taken.insert(format!("config {}", config.unwrap_or("default")));
            }
        }
        names
    };
    let plain = names(&state, &[]).await;
    assert!(plain["tls_private_key.root"].contains("config default"));
    assert!(plain["tls_private_key.prod"].contains("config prod"));
    let prefixed = names(&state, &["--prefix", "eu"]).await;
    let all: BTreeSet<_> = plain.values().chain(prefixed.values()).flatten().collect();
    assert_eq!(all.len(), 2 * 3 * blocks.len(), "{all:?}");

    state["resources"].as_array_mut().unwrap().reverse();
    assert_eq!(names(&state, &[]).await, plain);
}

async fn what_cannot_be_imported_is_named_with_its_remedy(world: &World) {
    let config = json!({"resource": {"random_pet": {"a": {}, "b": {}}}});
    let project = Project::applied(world, &["random"], config, None).await;
    let state = fs::read_to_string(project.dir.join("terraform.tfstate")).unwrap();
    let manifests = |output: &Output| {
        String::from_utf8_lossy(&output.stdout)
            .matches("kind: Pet")
            .count()
    };

    // As a redirection in Windows PowerShell saves it.
    let utf16 = format!("\u{feff}{state}\r\n");
    let utf16: Vec<u8> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(project.dir.join("saved"), utf16).unwrap();
    let (clean, saved) = (
        project.import(&["terraform.tfstate"]).await,
        project.import(&["saved"]).await,
    );
    assert_eq!((manifests(&clean), &clean.stdout), (2, &saved.stdout));

    let with_provider = |provider: &str| {
        let mut state: Value = serde_json::from_str(&state).unwrap();
        state["resources"][0]["provider"] = provider.into();
        state.to_string()
    };
    fs::write(project.dir.join("terraform-provider-broken"), "").unwrap();
    for (text, written, says) in [
        (
            state.replacen("random_pet", "random_cat", 1),
            1,
            "random_cat.a: the plugin has no such type",
        ),
        (
            state.replace("tests/random", "tests/other"),
            0,
            "add --plugin",
        ),
        // One plugin is missing, one is broken, and one resource is too old.
        (
            with_provider(r#"provider["example.test/tests/other"]"#),
            1,
            "for 1 of 2 resources",
        ),
        (
            with_provider(r#"provider["example.test/tests/broken"]"#),
            1,
            "error: example.test/tests/broken",
        ),
        (with_provider("provider.random"), 1, "for 1 of 2 resources"),
        (state[..state.len() / 2].to_owned(), 0, "ends too early"),
    ] {
        fs::write(project.dir.join("odd"), text).unwrap();
        let output = project
            .import(&["odd", "--plugin", "./terraform-provider-broken"])
            .await;
        assert!(
            !output.status.success() && stderr(&output).contains(says),
            "{}",
            stderr(&output)
        );
        assert_eq!(manifests(&output), written);
    }

    let twice = ["terraform.tfstate", "--out", "out"];
    assert!(project.import(&twice).await.status.success());
    assert!(stderr(&project.import(&twice).await).contains("exists; remove it"));
}

async fn aws_resources_are_adopted_with_no_change(world: &World) {
    let moto = Moto::start(&world.scratch().join("moto")).await.unwrap();
    let trust = json!({"Version": "2012-10-17", "Statement": [
        {"Action": "sts:AssumeRole", "Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}},
    ]});
    let config = json!({
        "provider": {"aws": moto.provider_block()},
        "resource": {
            "aws_vpc": {"main": {"cidr_block": "10.0.0.0/16", "enable_dns_support": false, "tags": {"Name": "main"}}},
            "aws_security_group": {"web": {"name_prefix": "web-", "vpc_id": "${aws_vpc.main.id}"}},
            "aws_vpc_security_group_ingress_rule": {"https": {
                "security_group_id": "${aws_security_group.web.id}",
                "ip_protocol": "tcp", "from_port": 443, "to_port": 443, "cidr_ipv4": "10.0.0.0/8",
            }},
            "aws_iam_role": {"app": {"name": "app", "assume_role_policy": trust.to_string()}},
            "aws_s3_bucket": {"logs": {"bucket": "logs"}},
            "aws_sns_topic": {"alerts": {"name": "alerts"}},
            "aws_ssm_parameter": {"token": {"name": "token", "type": "SecureString", "value": MARKER}},
            "aws_dynamodb_table": {"orders": {
                "name": "orders", "hash_key": "id", "billing_mode": "PAY_PER_REQUEST",
                "attribute": [{"name": "id", "type": "S"}, {"name": "day", "type": "N"}],
                "global_secondary_index": [{"name": "by_day", "hash_key": "day", "projection_type": "ALL"}],
            }},
        },
    });
    let project = Project::applied(world, &["aws"], config, Some(&moto)).await;
    let kinds = [
        "Vpc",
        "SecurityGroup",
        "VpcSecurityGroupIngressRule",
        "IamRole",
        "S3Bucket",
        "SnsTopic",
        "SsmParameter",
        "DynamodbTable",
    ];
    let (bridge, namespace) = (
        serve(world, "aws", &kinds, Some(&moto)).await,
        world.namespace().await,
    );
    bridge.configure_aws(&namespace, &moto).await;
    let objects = project.adopt(world, &namespace).await;
    assert_eq!(objects.len(), kinds.len());

    let group = objects
        .iter()
        .find(|object| object["kind"] == "SecurityGroup")
        .unwrap();
    assert!(
        group["spec"]["forProvider"]["ingress"].is_null(),
        "its rule has an object of its own"
    );
    assert_eq!(
        group["status"]["externalName"],
        project.attributes("aws_security_group")["id"]
    );
}
