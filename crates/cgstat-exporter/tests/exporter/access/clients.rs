//! The certificates of clients.

use rcgen::{
    BasicConstraints, CustomExtension, ExtendedKeyUsagePurpose as Purpose, GeneralSubtree, IsCa,
    KeyUsagePurpose, NameConstraints, SanType, date_time_ymd,
};

use super::{Site, TLS, head, trusting};

type Change = fn(&mut rcgen::CertificateParams);

#[test]
fn each_kind_of_check_admits_whom_it_should() {
    let site = Site::new();
    site.issue("other-ca", &[("stranger", "a.test")]);
    let (ca, names) = (
        "  client_ca_file: ca.crt\n",
        "  client_allowed_sans: [a.test]\n",
    );
    let both = &*format!("{ca}{names}");
    let no_names = &*format!("{ca}  client_allowed_sans: []\n");
    for (kind, more, admitted) in [
        ("NoClientCert", "", "good wild stranger none"),
        ("NoClientCert", names, "good stranger"),
        ("RequestClientCert", ca, "good wild stranger none"),
        ("RequestClientCert", names, "good stranger"),
        ("RequireAnyClientCert", "", "good wild stranger"),
        ("RequireAnyClientCert", both, "good stranger"),
        ("RequireClientCert", ca, "good wild stranger"),
        ("VerifyClientCertIfGiven", "", "none"),
        ("VerifyClientCertIfGiven", ca, "good wild none"),
        ("VerifyClientCertIfGiven", both, "good"),
        ("RequireAndVerifyClientCert", "", ""),
        ("RequireAndVerifyClientCert", ca, "good wild"),
        ("RequireAndVerifyClientCert", both, "good"),
        ("RequireAndVerifyClientCert", no_names, ""),
    ] {
        let exporter = site.start(&format!("{TLS}  client_auth_type: {kind}\n{more}"));
        let mut served = vec!["good", "wild", "stranger", "none"];
        served.retain(|client| site.admits(&exporter, client));
        assert_eq!(served.join(" "), admitted, "{kind}\n{more}");
    }
}

#[test]
fn a_self_signed_certificate_can_be_its_own_authority() {
    let site = Site::new();
    let cases: [(Change, &str); 7] = [
        (|_| {}, ""),
        (|it| it.is_ca = IsCa::ExplicitNoCa, ""),
        (|it| it.extended_key_usages = vec![Purpose::ClientAuth], ""),
        (
            |it| it.not_after = date_time_ymd(2001, 2, 3),
            "expired at 2001-02-03",
        ),
        (
            |it| it.not_before = date_time_ymd(3001, 2, 3),
            "not valid before 3001-02-03",
        ),
        (
            |it| it.extended_key_usages = vec![Purpose::ServerAuth],
            "extendedKeyUsage=clientAuth",
        ),
        (
            |it| {
                let mut unknown = CustomExtension::from_oid_content(&[1, 2, 3, 4], vec![5, 0]);
                unknown.set_criticality(true);
                it.custom_extensions.push(unknown);
            },
            "critical extension",
        ),
    ];
    for (change, refusal) in cases {
        site.certify("own", None, change);
        let exporter = site.start(&trusting("own"));
        assert_eq!(
            site.admits(&exporter, "own"),
            refusal.is_empty(),
            "{refusal}"
        );
        if !refusal.is_empty() {
            exporter.wait_for_log(refusal);
        }
    }

    site.certify("own", None, |_| {});
    site.write("first.crt", &site.read("own.crt"));
    // It has the same subject, and another key.
    site.certify("own", None, |_| {});
    assert!(!site.admits(&site.start(&trusting("first")), "own"));
}

#[test]
fn a_listed_certificate_vouches_for_others_only_as_a_current_authority() {
    let site = Site::new();
    let cases: [(Change, bool); 5] = [
        (|_| {}, true),
        (|it| it.is_ca = IsCa::ExplicitNoCa, false),
        (
            |it| it.key_usages = vec![KeyUsagePurpose::DigitalSignature],
            false,
        ),
        (
            |it| it.extended_key_usages = vec![Purpose::ServerAuth],
            false,
        ),
        (|it| it.not_after = date_time_ymd(2001, 2, 3), false),
    ];
    for (index, (change, is_admitted)) in cases.into_iter().enumerate() {
        let issuer = site.certify("issuer", None, change);
        site.certify("plain", Some(&issuer), |it| it.is_ca = IsCa::NoCa);
        // `openssl req -x509 -CA` marks what it issues as an authority.
        site.certify("marked", Some(&issuer), |_| {});
        let exporter = site.start(&trusting("issuer"));
        // One that says CA:FALSE is listed for its own sake.
        assert_eq!(exporter.log().contains("can vouch for no other"), index > 1);
        let admitted = ["plain", "marked"].map(|client| site.admits(&exporter, client));
        assert_eq!(admitted, [is_admitted; 2], "case {index}");
        if !is_admitted {
            exporter.wait_for_log("its issuer there is out of date, is no authority");
        }
    }
}

#[test]
fn an_authority_is_known_by_its_key_and_kept_to_its_constraints() {
    let site = Site::new();
    let issue = |issuer| {
        site.certify("plain", Some(&issuer), |it| it.is_ca = IsCa::NoCa);
        site.certify("marked", Some(&issuer), |_| {});
    };
    let admitted = || {
        let exporter = site.start(&trusting("issuer"));
        ["plain", "marked"].map(|client| site.admits(&exporter, client))
    };
    issue(site.certify("issuer", None, |_| {}));
    site.certify("issuer", None, |_| {});
    assert_eq!(admitted(), [false; 2]);

    issue(site.certify("issuer", None, |it| {
        it.name_constraints = Some(NameConstraints {
            permitted_subtrees: vec![GeneralSubtree::DnsName("elsewhere.example".into())],
            excluded_subtrees: Vec::new(),
        });
    }));
    assert_eq!(admitted(), [false; 2]);
}

#[test]
fn a_chain_may_pass_through_an_intermediate_authority() {
    let site = Site::new();
    let root = site.certify("root", None, |_| {});
    let middle = site.certify("middle", Some(&root), |_| {});
    site.certify("leaf", Some(&middle), |it| it.is_ca = IsCa::NoCa);
    let exporter = site.start(&trusting("root"));
    assert!(!site.admits(&exporter, "leaf"));
    exporter.wait_for_log("comes from no authority in client_ca_file");
    site.write("leaf.crt", &(site.read("leaf.crt") + &middle.pem()));
    assert!(site.admits(&exporter, "leaf"));
}

#[test]
fn an_intermediate_must_be_allowed_and_may_sign() {
    let site = Site::new();
    let cases: [[Change; 2]; 2] = [
        [
            |it| it.is_ca = IsCa::Ca(BasicConstraints::Constrained(0)),
            |_| {},
        ],
        [
            |_| {},
            |it| it.key_usages = vec![KeyUsagePurpose::DigitalSignature],
        ],
    ];
    for (index, [of_root, of_middle]) in cases.into_iter().enumerate() {
        let root = site.certify("root", None, of_root);
        let middle = site.certify("middle", Some(&root), of_middle);
        site.certify("direct", Some(&root), |it| it.is_ca = IsCa::NoCa);
        site.certify("leaf", Some(&middle), |it| it.is_ca = IsCa::NoCa);
        site.write("leaf.crt", &(site.read("leaf.crt") + &middle.pem()));
        let exporter = site.start(&trusting("root"));
        let admitted = ["direct", "leaf"].map(|client| site.admits(&exporter, client));
        assert_eq!(admitted, [true, false], "case {index}");
    }
}

#[test]
fn every_kind_of_name_can_be_listed() {
    let site = Site::new();
    site.certify("own", None, |it| {
        it.subject_alt_names.extend([
            SanType::Rfc822Name("ann@a.test".try_into().unwrap()),
            SanType::URI("spiffe://a.test/scraper".try_into().unwrap()),
            SanType::IpAddress("192.0.2.1".parse().unwrap()),
            SanType::IpAddress("2001:db8::1".parse().unwrap()),
        ]);
    });
    let listing = |names| format!("{}  client_allowed_sans: [x, {names}]\n", trusting("own"));
    let exporter = site.start(&listing(
        "own, a.test, bob@a.test, 192.0.2.2, 'spiffe://a.test'",
    ));
    assert!(!site.admits(&exporter, "own"));
    exporter.wait_for_log("no subject alternative name that client_allowed_sans lists");
    for name in [
        "own.test",
        "ann@a.test",
        "'spiffe://a.test/scraper'",
        "192.0.2.1",
        "'2001:db8::1'",
    ] {
        site.write("web.yml", &listing(name));
        assert!(site.admits(&exporter, "own"), "{name}");
    }
}

/// curl refuses a key that is not the certificate's, so this client is rustls.
#[test]
fn a_certificate_without_its_key_gets_nobody_in() {
    let site = Site::new();
    site.certify("own", None, |_| {});
    for config in [
        trusting("own"),
        format!("{TLS}  client_auth_type: RequireAnyClientCert\n"),
    ] {
        let exporter = site.start(&config);
        for version in rustls::ALL_VERSIONS {
            let status = |key| head(&mut site.connect(&exporter, version, Some(("own.crt", key))));
            assert_eq!(
                ["own.key", "good.key"].map(status),
                [Some(200), None],
                "{config}"
            );
        }
        exporter.wait_for_log("came without proof of its key");
    }
}
