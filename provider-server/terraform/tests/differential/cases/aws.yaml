plugin: aws
protocol: 5
large: true
target: moto
provider: "{{moto_provider_block}}"
setup:
  - http: {method: POST, path: /moto-api/reset}
  - http: {method: PUT, path: /given}
cases:
  - type: aws_dynamodb_table
    name: set_blocks
    steps:
      - do: create
        set:
          name: orders
          billing_mode: PAY_PER_REQUEST
          hash_key: id
          attribute: [{name: id, type: S}, {name: day, type: "N"}]
          global_secondary_index:
            - {name: by-day, hash_key: day, projection_type: INCLUDE, non_key_attributes: [b, a]}
          timeouts: {create: 7m, delete: 8m}
      - {do: no-op, set: {attribute: [{name: day, type: "N"}, {name: id, type: S}]}}
      - {do: update, set: {tags: {cost_center: a}}}
      - {do: no-op, import: orders, set: {timeouts: null}}
      - {do: replace, set: {hash_key: key, attribute: [{name: key, type: S}, {name: day, type: "N"}]}}
  - type: aws_dynamodb_table
    name: scaled_outside
    initial: {read_capacity: 1, write_capacity: 1}
    ignore_changes: [read_capacity, write_capacity]
    steps:
      - {do: create, set: {name: scaled, hash_key: id, attribute: [{name: id, type: S}]}}
      - do: no-op
        drift:
          aws-json:
            - dynamodb
            - DynamoDB_20120810.UpdateTable
            - '{"TableName": "scaled", "ProvisionedThroughput": {"ReadCapacityUnits": 9, "WriteCapacityUnits": 8}}'
      - {do: update, set: {tags: {a: b}}}
  - type: aws_s3_bucket
    name: plain
    steps:
      - {do: create, set: {bucket: plain}}
      - {do: no-op}
      - {do: update, set: {force_destroy: true}}
      - {do: replace, set: {bucket: renamed}}
  - type: aws_s3_bucket_cors_configuration
    name: sets_in_a_set
    steps:
      - do: create
        set:
          bucket: given
          cors_rule:
            - {allowed_methods: [PUT, GET], allowed_origins: ["https://a.example.test"]}
            - {allowed_methods: [GET], allowed_origins: ["*"], max_age_seconds: 60}
      - do: no-op
        set:
          cors_rule:
            - {allowed_methods: [GET], allowed_origins: ["*"], max_age_seconds: 60}
            - {allowed_methods: [GET, PUT], allowed_origins: ["https://a.example.test"]}
      - do: update
        set:
          cors_rule:
            - {allowed_methods: [GET, HEAD], allowed_origins: ["*"], max_age_seconds: 60}
      - {do: no-op, import: given}
      - {do: create, drift: {http: {method: DELETE, path: "/given?cors"}}}
  - type: aws_security_group
    name: set_of_objects
    generated: [id, arn, vpc_id]
    steps:
      - do: create
        set:
          name: web
          ingress:
            - {protocol: tcp, from_port: 443, to_port: 443, cidr_blocks: [10.0.0.0/8]}
            - {protocol: udp, from_port: 53, to_port: 53, self: true}
      - {do: no-op}
      - do: update
        drift:
          aws-form:
            - ec2
            - Action=AuthorizeSecurityGroupIngress&GroupId={{id}}&IpProtocol=tcp&FromPort=22&ToPort=22&CidrIp=10.0.0.0/8
      # Null leaves the rules as they are, and an empty set removes them.
      - {do: no-op, set: {ingress: null}}
      - {do: update, set: {ingress: []}}
  - type: aws_security_group
    name: half_made
    generated: [id, arn, vpc_id]
    steps:
      - do: create
        set:
          name: half-made
          ingress: [{protocol: tcp, from_port: 80, to_port: 80, security_groups: [sg-0123456789abcdef0]}]
        fails: InvalidGroup.NotFound
        taints: true
      - {do: replace, set: {ingress: [{protocol: tcp, from_port: 80, to_port: 80, self: true}]}}
      - {do: no-op}
  - type: aws_vpc
    name: plain
    generated:
      [id, arn, default_network_acl_id, default_route_table_id, default_security_group_id,
       main_route_table_id]
    steps:
      - {do: create, set: {cidr_block: 10.1.0.0/16}}
      - {do: no-op}
      - {do: update, set: {tags: {Name: main}}}
      - {do: no-op, import: "{{id}}"}
      - {do: replace, set: {cidr_block: 10.2.0.0/16}}
  - type: aws_iam_role
    name: json
    generated: [unique_id]
    clocks: [create_date]
    steps:
      - do: create
        set:
          name: app
          assume_role_policy: |
            { "Version": "2012-10-17",
              "Statement": [ { "Principal": {"AWS": "*"}, "Effect": "Allow", "Action": ["sts:AssumeRole"] } ] }
      - {do: no-op}
      - do: no-op
        set:
          assume_role_policy: '{"Statement":[{"Action":"sts:AssumeRole","Effect":"Allow","Principal":{"AWS":"*"}}],"Version":"2012-10-17"}'
      - {do: update, drift: {aws-form: [iam, Action=UpdateRole&RoleName=app&Description=edited]}}
      - {do: replace, import: app, set: {path: /service/}}
  - type: aws_ecs_task_definition
    name: nested
    steps:
      - do: create
        set:
          family: app
          container_definitions: '[{"name": "main", "image": "example.test/app:1", "memory": 64}]'
          volume: [{name: data, host_path: /data}, {name: cache}]
      - {do: no-op}
      - {do: update, set: {tags: {a: b}}}
      - {do: replace, set: {volume: [{name: data, host_path: /other}]}}
      - {do: no-op, import: "{{arn}}"}
  - type: aws_ssm_parameter
    name: write_only
    steps:
      - {do: create, set: {name: /token, type: SecureString, value_wo: one, value_wo_version: 1}}
      - {do: no-op, set: {value_wo: two}}
      - {do: update, set: {value_wo_version: 2}}
      - {do: create, drift: {aws-json: [ssm, AmazonSSM.DeleteParameter, '{"Name": "/token"}']}}
  - type: aws_sns_topic
    name: plain
    steps:
      - {do: create, set: {name: news}}
      - {do: no-op}
      - {do: update, set: {display_name: News}}
      - {do: no-op, import: "{{arn}}"}
      - {do: create, drift: {aws-form: [sns, "Action=DeleteTopic&TopicArn={{arn}}"]}}
  - type: aws_wafv2_web_acl
    name: deep
    generated: [id, arn, lock_token]
    steps:
      - do: create
        set:
          name: front
          scope: REGIONAL
          default_action: {allow: {}}
          visibility_config: &quiet
            {cloudwatch_metrics_enabled: false, metric_name: m, sampled_requests_enabled: false}
          rule:
            - name: abroad
              priority: 1
              action: {block: {}}
              statement: {geo_match_statement: {country_codes: [AQ]}}
              visibility_config: *quiet
      - {do: no-op}
      - {do: update, set: {default_action: {allow: null, block: {}}}}
  - type: aws_iam_policy_document
    name: read
    steps:
      - do: read
        set:
          statement:
            - {actions: ["s3:PutObject", "s3:GetObject"], resources: ["*"], principals: [{type: AWS, identifiers: ["*"]}]}
