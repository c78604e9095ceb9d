"""Secrets that are known by where they stand: in a URL, after an option, in a call."""

from afterlog.storage.masking.rule import Rule
from afterlog.storage.masking.values import Looks

_QUOTED = r"""(?:\\*'([^'\n]{1,200}?)\\*'|\\*"([^"\n]{1,200}?)\\*")"""
_BARE = r"""(?!-)((?:[^\s'"`\\]|\\[^\snrt"']){1,200}?)(?=;?(?:[\s'"`]|\\[nrt"']|$))"""
_WORD = f"(?:{_QUOTED}|{_BARE})"
"""One word of a command line."""
_OTHER_WORDS = (
    r"""["',]{0,2}"""
    + r"(?:[ \t]+(?:\\\r?\n[ \t]*)?[^\s|;&]{1,100}){0,14}?[ \t]+(?:\\\r?\n[ \t]*)?"
)
"""The rest of a command up to some option, over continued lines too."""
_ARGUMENT = r"""\s*(?:\\*"[^"\n]{0,200}"|\\*'[^'\n]{0,200}'|[\w.$]{1,60})\s*,\s*"""
"""One argument of a call, and its comma."""
_USER_AND_PASSWORD = (
    r"""(?![\d+%-]|\$\()(?:'[^\s:']*:([^'\n]+)'|\\*"[^\s:"]*:([^"\n]+?)\\*"|"""
    rf"[\w.@$-]*:(?![/:]){_WORD})"
)
_NOT_IN_A_WORD = r"(?<![A-Za-z0-9])|(?<=\\n)"


def _as_scanned(text: str) -> str:
    """Text as the rules see it: each byte of its UTF-8 is one character."""
    return text.encode().decode("latin-1")


def _option(programs: str, option: str, masks: str | tuple[str, ...], keeps: str) -> Rule:
    """A rule for programs that take a password after a short option."""
    after = rf"(?:\.exe)?{_OTHER_WORDS}{option}"
    return Rule("password", programs, after, _NOT_IN_A_WORD, False, Looks.WORDS, masks, keeps)


# fmt: off
PLACES = (
    # URLs and connection strings
    Rule("url-password", "://",
        r"""(?:\$\{[^}\s]*\}|[^\s/:"{]|\{\w*\}){0,200}"""
        r""":(?!\d+(?:[/?#,]|\\))([^\s"/]{1,200}|[^\s"@]{1,200})@(?=[\w\[$%{<(/])""",
        looks=Looks.WORDS,
        masks=("postgres://app:<PW>@db:5432/shop", "smtp://a@example.com:<PW>@host",
            "redis://:<PW>@cache"),
        keeps=("http://localhost:3000/users/@me", "ssh://git@example.com/a.git",
            "postgres://app:${DB_PASSWORD}@db", "proto://user:password@host")),
    Rule("url-password", "://", r"([\w-]{16,200})(?::|:x-oauth-basic)?@", looks=Looks.RANDOM,
        masks="https://<32>@example.com/a.git", keeps="https://continuous-integration@example.com"),
    Rule("url-password", "@tcp(|@unix(", "", before=r"""(?<![\w.-])[\w.-]+:([^\s"'`]+)""",
        looks=Looks.WORDS, masks="app:<PW>@tcp(db:3306)/shop", keeps="%s:%s@tcp(%s)/%s"),
    Rule("url-secret", "?key=|&key=|?appid=|&appid=|?sig=|&sig=|;sig=|signature=",
        r"([\w%+/=.~-]{16,})",
        any_case=True, looks=Looks.RANDOM,
        masks="https://example.com/a?X-Amz-Signature=<64 hex>",
        keeps="?key=customer-settings-page"),
    Rule("password", "jdbc:oracle:|sqlplus |expdp |impdp ",
        r"""(?:\w+:|-\w+ )?\w+/"?([^\s"]+)"?@""", looks=Looks.WORDS,
        masks="sqlplus scott/<PW>@orcl", keeps="sqlplus / as sysdba"),
    # .pgpass
    Rule("password", ":5432:|:5433:|:6432:|*:*:", r"[\w*.-]{1,63}:[\w*.@-]{1,63}:(\S+)",
        looks=Looks.WORDS, masks="db:5432:shop:app:<PW>", keeps="-p 127.0.0.1:5432:5432"),

    # Headers
    Rule("authorization", "bearer ", r" {0,2}([\w.~+/|-]{12,}=*)", any_case=True, looks=Looks.MIXED,
        masks="Bearer <40>", keeps="Bearer authentication"),

    # Commands
    _option("mysql|mysqldump|mysqladmin|mysqlsh|mariadb|mariadb-dump|7z|7za|unrar",
        rf"""(?:-p{_WORD}|'-p([^'\n]{{1,200}})'|"-p([^"\n]{{1,200}})")""",
        masks=("mysql -u root -p<PW> shop", "mysql '-p<PW>'"), keeps="mysql -u root -p shop"),
    _option("sshpass", f"-p ?{_WORD}",
        masks="sshpass -p <PW> ssh box", keeps="sshpass -e"),
    _option("docker login|podman login|registry login|oc login|az login|cf login|mongo|mongosh"
        "|mongodump|mongorestore|mongoimport|mongoexport|cqlsh|cypher-shell|xfreerdp|twine",
        rf"-p (?![\d:.]+\s){_WORD}",
        masks="docker login -u me -p <PW>", keeps="docker run --name mongo -p 27017:27017 mongo"),
    _option("sqlcmd|bcp|zip|unzip|mosquitto_pub|mosquitto_sub|ipmitool", f"-P {_WORD}",
        masks="sqlcmd -U sa -P <PW>", keeps='sqlcmd -U sa -P "$SA_PASSWORD"'),
    _option("redis-cli|valkey-cli", f"(?:-a|AUTH) {_WORD}",
        masks="redis-cli -h box -a <PW> ping", keeps="redis-cli -h box ping"),
    _option("ldapsearch|ldapadd|ldapmodify|ldapwhoami|ldapdelete|add-generic-password",
        f"-w {_WORD}", masks="ldapsearch -D cn=admin -w <PW>", keeps="ldapsearch -W -b dc=example"),
    _option("htpasswd", rf"-\w*b\w*(?: [^\s|;&]+){{1,2}} {_WORD}",
        masks="htpasswd -bc users me <PW>", keeps="htpasswd -c users me"),
    Rule("secret", "wandb login |cli login --token |vault login ", _WORD, looks=Looks.RANDOM,
        masks="wandb login <40 hex>", keeps="wandb login --relogin"),
    _option("curl", r"""(?:-b|--cookie) ['"]?(\w+=[^\s'"]{8,})""",
        masks="curl -b 'session=<32>' localhost", keeps="curl -b cookies.txt localhost"),
    _option("net use", rf"/user:\S+ {_WORD}",
        masks="net use Z: //nas/share /user:me <PW>", keeps="net use Z: //nas/share /user:me"),
    _option("rabbitmqctl", rf"(?:add_user|change_password) \S+ {_WORD}",
        masks="rabbitmqctl add_user me <PW>", keeps="rabbitmqctl list_users"),
    _option("smbclient|rpcclient", rf"""-U ?['"]?[\w\\/.-]+%{_BARE}""",
        masks="smbclient //box/share -U me%<PW>", keeps="smbclient //box/share -U me"),
    Rule("password", "-u |-su |-ku |-sku |-sSu |--user |--user=|--auth |--proxy-user |-a ",
        _USER_AND_PASSWORD, before=r"\b(?:curl|https?|xh) (?:[^\n|;&]|\\\r?\n)*", looks=Looks.WORDS,
        masks=("curl -u me:<PW> localhost", "curl localhost \\\n  --user 'me:<PW>'"),
        keeps=("curl -u me:$TOKEN localhost", "docker run -u node:staff image")),
    Rule("password", " -u | --user ", _USER_AND_PASSWORD, looks=Looks.MIXED,
        masks="fetch -u me:<16>", keeps=("date -u +%H:%M", "docker run -u 1000:1000 image")),
    Rule("password", " pass:", _WORD, before=r"-pass\w*", looks=Looks.WORDS,
        masks="openssl rsa -passin pass:<PW>", keeps="second pass:cleanup"),
    Rule("password", "sudo -S|--password-stdin|passwd --stdin|secret put |secret set |--with-token",
        "", before=rf"(?:echo|printf)(?: -n| '%s')? {_WORD} ?\| ?[^|\n]*", looks=Looks.WORDS,
        masks=("echo '<PW>' | sudo -S ls", "echo <PW> | docker login -u me --password-stdin"),
        keeps='echo "$TOKEN" | docker login --password-stdin'),
    Rule("password", "chpasswd", "",
        before=r"""echo ['"]?[\w.-]+:([^\n]+?)['"]? ?\| ?(?:sudo )?""", looks=Looks.WORDS,
        masks="echo 'root:<PW>' | chpasswd", keeps="chpasswd < users.txt"),
    Rule("password", "ConvertTo-SecureString ", f"(?:-String )?{_QUOTED}", any_case=True,
        looks=Looks.WORDS,
        masks="ConvertTo-SecureString '<PW>' -AsPlainText", keeps="ConvertTo-SecureString $plain"),

    # SQL. `PASSWORD '...'` is a named secret.
    Rule("password", "identified by |identified with ", rf"(?:\w+ by )?{_QUOTED}", any_case=True,
        looks=Looks.WORDS,
        masks=("CREATE USER me IDENTIFIED BY '<PW>';",
            "ALTER USER me IDENTIFIED WITH caching_sha2_password BY '<PW>'"),
        keeps="CREATE USER me IDENTIFIED BY '%s'"),
    Rule("password", "identified by ", _BARE, before=r"\b(?:create|alter) user [^\n.]+",
        any_case=True, looks=Looks.WORDS,
        masks="CREATE USER me IDENTIFIED BY <PW>;", keeps="Each user is identified by email."),

    Rule("password", "PRAGMA key|PRAGMA rekey", f" ?= ?{_QUOTED}", any_case=True, looks=Looks.WORDS,
        masks="PRAGMA key = '<PW>';", keeps="PRAGMA key = ?"),

    # Names that are not in `names.py`: in other alphabets, or too common to scan for in any case
    Rule("password",
        "密码|密碼|パスワード|비밀번호|пароль|Пароль|contraseña|Contraseña|mot de passe",
        rf"(?:[:= ]|es |est |{_as_scanned('：|是|为|は')}){{1,3}}([!-~]+)", looks=Looks.MIXED,
        masks="密码：<PW>", keeps="密码：请输入"),
    Rule("secret",
        " as the password| as password| as my password| as the API key| as the token", "",
        before=r"""(?<!\S)["'`]?([^\s"'`]+)["'`]?""", any_case=True, looks=Looks.MIXED,
        masks="I typed <PW> as the password", keeps="Use the address as the password"),
    Rule("secret", "_PAT=", _WORD, looks=Looks.MIXED,
        masks="AZURE_DEVOPS_EXT_PAT=<52>", keeps="GH_PAT=$TOKEN"),

    # Calls that take a user, and then a password
    Rule("password", "auth=(|auth = (|auth: (|.auth(|basicauth(|basic_auth(|digestauth(|auth.basic("
        "|login(|authenticate(|signin(|andpassword(|networkcredential(|plaincredentials("
        "|passwordcredentials(|passwordauthentication(|credentials.basic(",
        rf"(?:auth, )?{_ARGUMENT}{_QUOTED}",
        any_case=True, looks=Looks.WORDS,
        masks=("get(url, auth=('me', '<PW>'))", 'smtp.login("me@example.com", "<PW>")'),
        keeps="login(user, password)"),
    Rule("password", "bcrypt.hash(|bcrypt.hashSync(|bcrypt.compare(|hashpw(|password_hash(",
        f"b?{_QUOTED}", looks=Looks.WORDS,
        masks="bcrypt.hash('<PW>', 10)", keeps="bcrypt.hash(password, 10)"),
    Rule("secret", "jwt.sign(|jwt.verify(|jwt.encode(|jwt.decode(",
        rf"(?:\{{[^{{}}]{{0,200}}\}}|[\w.]+),\s*{_QUOTED}", looks=Looks.WORDS,
        masks="jwt.sign({ id: user.id }, '<PW>')", keeps="jwt.sign(claims, secret)"),
    Rule("password", "password = |password := ", _ARGUMENT + _QUOTED, before=r"\w, ",
        looks=Looks.WORDS,
        masks='user, password = "me", "<PW>"', keeps="user, password = split(line)"),
    Rule("password", "getConnection(|mysqli_connect(|new mysqli(|new PDO(|Sequelize(|PlainAuth(",
        _ARGUMENT * 2 + _QUOTED, looks=Looks.WORDS,
        masks='DriverManager.getConnection(url, "app", "<PW>")',
        keeps="DriverManager.getConnection(url, user, password)"),
)
# fmt: on
